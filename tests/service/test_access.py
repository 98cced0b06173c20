"""Keys: who is let in, and to do what."""

import contextlib
import ctypes
import os
import socket
import stat
from types import SimpleNamespace

import pytest
import zmq
import zmq.auth

from support import scans
from support.programs import BIN, PATIENCE_S, run, wait_until
from support.service import ANGLES, SCAN, SETTINGS, KeyedClient, Service, check_volume, keygen
from support.wire import Client, Refused


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    names = ("server", "writer", "other", "reader", "stranger")
    return SimpleNamespace(**{name: keygen(folder / name) for name in names})


def start_keyed(service, keys):
    return service.start(
        key_file=keys.server.path,
        client_keys=[keys.writer.public, keys.other.public],
        read_only_keys=[keys.reader.public],
    )


@pytest.fixture(scope="module")
def keyed(keys):
    service = Service()
    yield start_keyed(service, keys)
    service.close()


def connect(service, keys, key, **hello):
    return service.client(KeyedClient, service.tcp, key, keys.server, **hello)


def key_flags(key, server):
    return ["--key-file", key.path, "--server-key", server.public]


def denied(client, request, *frames, **fields):
    with pytest.raises(Refused) as refusal:
        client.call(request, *frames, **fields)
    assert refusal.value.code == "denied"
    return str(refusal.value)


def test_keygen_makes_a_private_certificate_and_replaces_none(tmp_path):
    key = keygen(tmp_path / "a.key")
    public, secret = zmq.auth.load_certificate(key.path)
    assert public.decode() == key.public == zmq.curve_public(secret).decode()
    assert stat.S_IMODE(key.path.stat().st_mode) == 0o600
    assert "File exists" in run("tomoctl", "keygen", "-o", key.path, status=1).stderr
    assert zmq.auth.load_certificate(key.path)[1] == secret
    assert keygen(tmp_path / "b.key").public != key.public
    run("tomoctl", "keygen", status=2)


def test_a_listed_key_reconstructs_over_tcp(keyed, keys, tmp_path):
    scan = scans.write_exchange(tmp_path / "scan.h5", SCAN, ANGLES)
    environment = {**os.environ, "TOMOD_KEY_FILE": keys.writer.path, "TOMOD_SERVER_KEY": keys.server.public}
    flags = ["--server", keyed.tcp, "--values", "attenuation", "--center", 15.5]
    run("tomoctl", "recon", scan, "-o", tmp_path / "out.h5", *flags, env=environment)
    check_volume(scans.read_volume(tmp_path / "out.h5"))


def test_the_unix_socket_needs_no_key(keyed, keys):
    assert keyed.client().welcome["read_only"] is False
    run("tomoctl", "status", "--server", keyed.endpoint, *key_flags(keys.stranger, keys.other))


@pytest.mark.parametrize(
    ("key", "server", "reason"),
    [
        (None, None, "set key_file and server_key"),
        ("stranger", "server", "does not list this client's key"),
        ("writer", "stranger", "server_key is not its key"),
    ],
)
def test_wrong_keys_are_turned_away_without_a_wait(keyed, keys, key, server, reason):
    flags = key_flags(getattr(keys, key), getattr(keys, server)) if key else []
    for _ in range(5):  # the handshake's end is a race between the two sides
        done = run("tomoctl", "status", "--server", keyed.tcp, "--timeout-s", 86400, *flags, status=1)
        assert reason in done.stderr
    assert key != "stranger" or f"whose key is not listed: {keys.stranger.public}" in keyed.log()


@pytest.mark.slow  # Python cannot load a library that was built with sanitizers
def test_the_library_says_denied_also_to_a_live_client(service, keys):
    class Error(ctypes.Structure):
        _fields_ = (("code", ctypes.c_int), ("text", ctypes.c_char * 512))

    library, error = ctypes.CDLL(BIN.parent / "lib/libtomod.so"), Error()
    library.tomod_options_new.restype = ctypes.c_void_p
    library.tomod_status_name.restype = ctypes.c_char_p
    client, text = ctypes.c_void_p(), ctypes.c_void_p()

    def call(function, *arguments):
        return library.tomod_status_name(function(*arguments, ctypes.byref(error))).decode()

    def connect_with(**values):
        options = ctypes.c_void_p(library.tomod_options_new())
        for name, value in {"timeout_s": 86400, **values}.items():
            library.tomod_options_set(options, name.encode(), str(value).encode())
        return call(library.tomod_connect, ctypes.byref(client), service.tcp.encode(), options)

    start_keyed(service, keys)
    assert connect_with() == "denied"
    assert connect_with(key_file=keys.stranger.path, server_key=keys.server.public) == "denied"
    assert connect_with(key_file=keys.writer.path, server_key=keys.other.public) == "denied"
    assert connect_with(key_file=keys.writer.path, server_key=keys.server.public) == "ok"
    assert call(library.tomod_get_status, client, ctypes.byref(text)) == "ok"
    service.reload(client_keys=[])
    assert call(library.tomod_get_status, client, ctypes.byref(text)) == "denied"
    assert b"revoked" in error.text
    library.tomod_disconnect(client)


def test_a_client_of_zeromq_3_which_knows_no_keys_is_turned_away(keyed, daemon):
    def is_welcomed(endpoint):
        hello = b'{"type": "hello", "version": 1, "timeout_s": 0.5}'
        greeting = b"\xff" + bytes(8) + b"\x7f\x01\x05" + b"\0\0"  # ZMTP 2.0, a DEALER with no routing id
        heard = b""
        with socket.create_connection(("127.0.0.1", endpoint.rpartition(":")[2]), PATIENCE_S) as connection:
            connection.sendall(greeting + bytes([0, len(hello)]) + hello)
            with contextlib.suppress(ConnectionResetError):
                while b"session" not in heard and (more := connection.recv(1024)):
                    heard += more
        return b"session" in heard

    assert is_welcomed(daemon.tcp)
    assert not is_welcomed(keyed.tcp)


def test_mistakes_with_key_files_are_named(keyed, keys, tmp_path):
    def complaint(*flags):
        return run("tomoctl", "status", "--server", keyed.tcp, *flags, status=1).stderr

    path, server = tmp_path / "key", ["--server-key", keys.server.public]
    assert "server_key ($TOMOD_SERVER_KEY) is missing" in complaint("--key-file", keys.writer.path)
    assert "key_file ($TOMOD_KEY_FILE) is missing" in complaint(*server)
    assert "takes a public key" in complaint("--key-file", keys.writer.path, "--server-key", "server.key")
    assert "No such file" in complaint("--key-file", path, *server)
    path.write_text(keys.writer.public)
    assert "holds no secret key" in complaint("--key-file", path, *server)
    path.write_text(keys.writer.path.read_text())
    path.chmod(0o644)
    assert "open to every user" in complaint("--key-file", path, *server)


def test_a_key_is_refused_by_a_daemon_without_keys(daemon, keys):
    done = run("tomoctl", "status", "--server", daemon.tcp, *key_flags(keys.writer, keys.server), status=1)
    assert "it takes no keys" in done.stderr


def test_a_read_only_key_reads_and_changes_nothing(keyed, keys):
    writer, reader = connect(keyed, keys, keys.writer), connect(keyed, keys, keys.reader)
    assert reader.welcome["read_only"] and not writer.welcome["read_only"]
    scan = writer.open_scan(SCAN, ANGLES, name="held")
    shape = {"frames": 24, "rows": 4, "pixel_type": "float32"}
    assert "read-only" in denied(reader, "open_scan", columns=32, **shape)
    denied(reader, "chunk", (0 * SCAN).tobytes(), scan=scan, **shape)
    denied(reader, "set_angles", scan=scan, angles_deg=[0] * 24)
    denied(reader, "set_shifts", scan=scan, shifts_columns=[1] * 24)
    for request in ("end_scan", "abort_scan", "delete_scan"):
        denied(reader, request, scan=scan)
    writer.send(scan, SCAN)
    assert reader.call("find_scan", name="held")["state"] == "open"
    assert reader.call("status")["devices"]
    check_volume(reader.read(reader.open_job(scan, **SETTINGS))[0])


def test_a_read_only_key_cannot_move_a_window(keyed, keys):
    writer, reader = connect(keyed, keys, keys.writer), connect(keyed, keys, keys.reader)
    scan = writer.open_scan(SCAN, ANGLES, kind="streamed", window_rows=2)
    for name in (scan, str(scan), float(scan)):
        assert "only on held scans" in denied(
            reader, "open_job", scan=name, settings={**SETTINGS, "rows": "2:4"}
        )
    job = writer.open_job(scan, **SETTINGS)
    with pytest.raises(Refused, match="no job"):
        reader.call("close_job", job=job)
    assert reader.call("find_scan", scan=scan)["first_row"] == 0


def test_a_session_stays_with_its_key(keyed, keys):
    owner = connect(keyed, keys, keys.writer)
    for key in (keys.reader, keys.other):
        guest = connect(keyed, keys, key, greet=False)
        assert "another key" in denied(guest, "hello", version=1, session=owner.welcome["session"])
    denied(guest, "hello", version=1, session=keyed.client().welcome["session"])
    joined = connect(keyed, keys, keys.writer, session=owner.welcome["session"], link=1)
    assert joined.welcome["session"] == owner.welcome["session"]
    owner.call("ping")


def test_a_session_is_not_inherited_with_its_route(keyed, keys):
    connect(keyed, keys, keys.writer, routing_id=b"station").socket.close()

    def gets_the_route():
        """ZeroMQ ignores the newcomer until it has noticed that the first has gone."""
        heir = connect(keyed, keys, keys.reader, routing_id=b"station", greet=False)
        heir.socket.send_json({"type": "ping"})
        if heir.socket.poll(200):
            return heir
        heir.close()

    with pytest.raises(Refused, match="has no session"):
        wait_until(gets_the_route).answer()


def test_a_reload_revokes_demotes_and_admits(service, keys):
    start_keyed(service, keys)
    revoked, demoted, promoted = (
        connect(service, keys, key) for key in (keys.writer, keys.other, keys.reader)
    )
    local = service.client(Client)
    service.reload(client_keys=[keys.reader.public, keys.stranger.public], read_only_keys=[keys.other.public])

    for client, reason in ((revoked, "revoked"), (demoted, "read-only")):
        goodbye = client.event()[0]
        assert (goodbye["type"], goodbye["code"]) == ("goodbye", "denied") and reason in goodbye["message"]
    denied(revoked, "status")
    denied(revoked, "hello", version=1)
    assert demoted.call("hello", version=1)["read_only"]
    promoted.open_scan(SCAN, ANGLES)
    assert local.call("status")["clients"] == 3
    status = ["tomoctl", "status", "--server", service.tcp]
    assert "does not list" in run(*status, *key_flags(keys.writer, keys.server), status=1).stderr
    run(*status, *key_flags(keys.stranger, keys.server))

    # With every key gone from the file, TCP is shut rather than open.
    assert "key_file needs a restart" in service.reload(key_file="", client_keys=[], read_only_keys=[])
    run(*status, *key_flags(keys.stranger, keys.server), status=1)
    run(*status, status=1)


@pytest.mark.parametrize("address", ["*:7460", "0.0.0.0:7460", "[::]:7460", "192.0.2.1:7460", "eth0:7460"])
def test_an_address_beyond_loopback_needs_keys(address, keys):
    check = ["tomod", "--check-config", "--listen", f"tcp://{address}"]
    complaint = run(*check, status=1).stderr
    assert "open to other machines" in complaint and "tomoctl keygen" in complaint and "insecure" in complaint
    run(*check, "--key-file", keys.server.path)
    run(*check, "--insecure")


def test_that_refusal_comes_before_anything_is_bound(service):
    service.launch(listen=[service.endpoint, "tcp://no-such-interface:7460"])
    assert service.process.wait(60) == 1
    assert "open to other machines" in service.log() and "listening" not in service.log()
    assert not service.socket_path.exists()


def test_lists_of_keys_are_checked(keys):
    def complaint(*flags):
        return run("tomod", "--check-config", *flags, status=1).stderr

    own, key = ["--key-file", keys.server.path], keys.writer.public
    assert "set key_file" in complaint("--client-keys", key)
    assert "in both" in complaint(*own, "--client-keys", key, "--read-only-keys", key)
    for wrong in (key[:-1], key + "0", "#" * 40, key[:-1] + "~", ""):
        assert "takes a public key" in complaint(*own, "--read-only-keys", wrong)
