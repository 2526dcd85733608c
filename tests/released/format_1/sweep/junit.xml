<?xml version="1.0" encoding="utf-8"?>
<testsuites name="ranktrial">
  <testsuite name="ranktrial" tests="2" failures="0" errors="2">
    <testcase classname="index=standard index.params.b=7" name="the job finishes">
      <error message="The engine refused the index: illegal_argument_exception: illegal b value: 7.0, must be between 0 and 1. Mend index.settings or index.mappings." />
    </testcase>
    <testcase classname="index=english index.params.b=7" name="the job finishes">
      <error message="The engine refused the index: illegal_argument_exception: illegal b value: 7.0, must be between 0 and 1. Mend index.settings or index.mappings." />
    </testcase>
  </testsuite>
</testsuites>
