replicas: 4
image: web
greeting: hello
podAnnotations: {}
