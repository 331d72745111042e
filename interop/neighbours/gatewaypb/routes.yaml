type: google.api.Service
config_version: 3

http:
  rules:
    - selector: rebuf.test.Blobs.Call
      get: /blobs/{id}
    - selector: rebuf.test.Blobs.Download
      get: /blobs/{id}/parts
