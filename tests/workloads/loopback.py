"""A threaded server and its clients on the loopback interface. Prints the server's port."""

import socket
import threading

CLIENTS = 3


def echo(connection: socket.socket) -> None:
    with connection:
        connection.sendall(connection.recv(100).upper())


def serve(listener: socket.socket) -> None:
    for _ in range(CLIENTS):
        worker = threading.Thread(target=echo, args=[listener.accept()[0]])
        worker.start()
        worker.join()


with socket.create_server(("127.0.0.1", 0)) as listener:
    server = threading.Thread(target=serve, args=[listener])
    server.start()
    for number in range(CLIENTS):
        with socket.socket() as client:
            client.connect(listener.getsockname())
            client.sendmsg([b"hello ", b"%d" % number])
            client.recv(100)
    server.join()
    print(listener.getsockname()[1])
