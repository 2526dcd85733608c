<?xml version="1.0" encoding="utf-8"?>
<testsuites name="ranktrial">
  <testsuite name="ranktrial" tests="2" failures="0" errors="0">
    <testcase classname="dataset.queries=queries.jsonl dataset.qrels=qrels.json" name="mrr@10&gt;=0.5">
      <system-out>mrr@10 is 0.8333</system-out>
    </testcase>
    <testcase classname="dataset.queries=queries.jsonl dataset.qrels=qrels.json" name="ndcg@10 worsens by at most 0">
      <system-out>ndcg@10 changed by +0.4242 on 6 queries</system-out>
    </testcase>
  </testsuite>
</testsuites>
