# Any JSON search API.
kind: http
url: ???
method: GET # template gives the query string; with POST, the JSON body
template: null # such as {q: "{{ question }}", limit: "{{ depth }}"}
params: {}
hits: null # JMESPath to the list; 'ranktrial check' suggests one
id: null # JMESPath within a hit; by default, a field named like an id
score: null # with none, the order counts
headers: {}
headers_env: {} # a header to the name of an environment variable, never the secret
concurrency: 4
rate: null # requests a second
page_size: null
