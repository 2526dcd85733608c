# An outdoor shop's catalogue: model-written and model-labelled, and shipped in the package.
kind: sample
