kind: ir_datasets
id: ??? # such as beir/fiqa/test
fields: {} # an indexed field and its sources, such as {text: [abstract, body]}
query_field: null # by default, the collection's own choice
