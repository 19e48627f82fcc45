"""The post-renderer that Helm runs: it sends the manifest to the socket that it is given, and prints the answer.

It imports next to nothing, as Helm waits for it.
"""

import socket
import sys

if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX) as operator:
        operator.connect(sys.argv[1])
        while chunk := sys.stdin.buffer.read(2**16):
            operator.sendall(chunk)
        operator.shutdown(socket.SHUT_WR)
        while chunk := operator.recv(2**16):
            sys.stdout.buffer.write(chunk)
