"""Uploads a file to a ByteStream server, and downloads it again.

Usage: client.py DESCRIPTORS ADDRESS none|gzip SOURCE COPY [CERTIFICATE]

With a certificate to trust, it uses TLS.
"""

import pathlib
import sys

import grpc
from google.protobuf import descriptor_pb2, message_factory

# On both sides of the payload threshold, of a frame, and of a pool class.
CHUNK_SIZES = (1, 1023, 1025, 16385, 33_000, 1 << 20)
SERVICE = "/google.bytestream.ByteStream/"
TIMEOUT_SECONDS = 60


def main(descriptors, address, compression, source, copy, certificate=None):
    files = descriptor_pb2.FileDescriptorSet.FromString(pathlib.Path(descriptors).read_bytes())
    types = {name.rpartition(".")[2]: cls for name, cls in message_factory.GetMessages(files.file).items()}
    data = pathlib.Path(source).read_bytes()

    def method(kind, name):
        return kind(SERVICE + name, types[name + "Request"].SerializeToString, types[name + "Response"].FromString)

    def write_requests():
        offset = 0
        while offset < len(data):
            for size in CHUNK_SIZES:
                chunk = data[offset : offset + size]
                yield types["WriteRequest"](resource_name=compression, write_offset=offset, data=chunk)
                offset += len(chunk)
        yield types["WriteRequest"](write_offset=offset, finish_write=True)

    algorithm = {"none": grpc.Compression.NoCompression, "gzip": grpc.Compression.Gzip}[compression]
    options = [("grpc.enable_http_proxy", 0)]
    if certificate:
        credentials = grpc.ssl_channel_credentials(pathlib.Path(certificate).read_bytes())
        channel = grpc.secure_channel(address, credentials, options, algorithm)
    else:
        channel = grpc.insecure_channel(address, options, algorithm)
    with channel:
        written = method(channel.stream_unary, "Write")(write_requests(), timeout=TIMEOUT_SECONDS)
        print("written", written.committed_size)

        query = method(channel.unary_unary, "QueryWriteStatus")
        status = query(types["QueryWriteStatusRequest"](resource_name=compression), timeout=TIMEOUT_SECONDS)
        print("complete", status.complete)

        read = method(channel.unary_stream, "Read")
        responses = read(types["ReadRequest"](resource_name=compression), timeout=TIMEOUT_SECONDS)
        pathlib.Path(copy).write_bytes(b"".join(response.data for response in responses))

        try:
            list(read(types["ReadRequest"](resource_name="absent"), timeout=TIMEOUT_SECONDS))
        except grpc.RpcError as error:
            print("absent", error.code().name)


if __name__ == "__main__":
    main(*sys.argv[1:])
