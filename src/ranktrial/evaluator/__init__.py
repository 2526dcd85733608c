"""The interface of elasticsearch-ir-evaluator, on ranktrial's own stages."""
