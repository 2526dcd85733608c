# OpenSearch on loopback, installed and started when first needed.
timeout: 120
concurrency: null # by default, one more than the cores
