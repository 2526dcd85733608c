# A function of your own, called as function(question, document, **params).
function: ??? # package.module:name or file.py:name
params: {}
depth: 10
