# A function of your own, called as function(question, depth, **params).
kind: python
function: ??? # package.module:name or file.py:name
params: {}
