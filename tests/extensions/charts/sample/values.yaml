greeting: hello
part:
  enabled: false
