import base64
import hashlib
import json
import os
import time

import nkeys
import pytest
import trustme

from runscore_cli.local.nats import PrivateNats
from runscore_cli.local.programs import nats_program
from tests.support.api import eventually


class ConfiguredNats(PrivateNats):
    def __init__(self, folder, config):
        super().__init__(folder)
        self.config = config

    def _launch_process(self):
        (self.folder / "server.conf").write_text(self.config)
        flags = ["-p", str(self.port), "-a", "127.0.0.1", "-js", "-sd", str(self.folder)]
        return self._spawn_with_log([nats_program(), *flags, "-c", str(self.folder / "server.conf")])


@pytest.fixture
def settings(settings):
    return {**settings, "wait_scale": 0.05}


def assert_scores(api):
    api.add_run()
    assert api.result()["status"] == "done"
    api.stop()


def test_a_password_and_mutual_tls(start, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    for name in ("server", "client"):
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
            tmp_path / f"{name}.pem"
        )
    config = f"""
        authorization {{ user: runscore, password: "p@ss/word" }}
        tls {{ cert_file: "{tmp_path}/server.pem", key_file: "{tmp_path}/server.pem",
              ca_file: "{tmp_path}/ca.pem", verify: true }}
    """
    with ConfiguredNats(tmp_path, config) as server:
        url = f"tls://runscore:p%40ss%2Fword@127.0.0.1:{server.port}"
        assert_scores(
            start(nats_url=url, nats_tls_ca=tmp_path / "ca.pem", nats_tls_cert=tmp_path / "client.pem")
        )
        untrusting = start("dispatcher", nats_url=url)
        eventually(lambda: "SSLCertVerificationError" in untrusting.get("/ready").text)


@pytest.mark.parametrize(
    ("scheme", "secret", "cause"), [("nats", "wrong", "Authorization"), ("tls", None, "secure")]
)
def test_a_wrong_secret_or_a_server_without_tls_is_refused_by_name(start, own_nats, scheme, secret, cause):
    api = start("dispatcher", nats_url=f"{scheme}://{secret or own_nats.secret}@127.0.0.1:{own_nats.port}")
    eventually(lambda: cause in api.get("/ready").json()["error"], 20)


def new_key(prefix):
    return nkeys.from_seed(nkeys.encode_seed(os.urandom(32), prefix))


def signed(issuer, subject, **claims):
    def encode(data):
        return base64.urlsafe_b64encode(
            data if isinstance(data, bytes) else json.dumps(data).encode()
        ).rstrip(b"=")

    names = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode()}
    body = {
        **names,
        "iat": int(time.time()),
        "jti": hashlib.sha256(subject.public_key).hexdigest(),
        "nats": {**claims, "version": 2},
    }
    text = encode({"typ": "JWT", "alg": "ed25519-nkey"}) + b"." + encode(body)
    return (text + b"." + encode(issuer.sign(text))).decode()


def test_a_credentials_file(start, tmp_path):
    operator, user = new_key(nkeys.PREFIX_BYTE_OPERATOR), new_key(nkeys.PREFIX_BYTE_USER)
    system, account = (new_key(nkeys.PREFIX_BYTE_ACCOUNT) for _ in range(2))
    unlimited = dict.fromkeys(("subs", "data", "payload"), -1)
    limits = {**unlimited, "conn": -1, "imports": -1, "exports": -1, "wildcards": True}
    storage = dict.fromkeys(("mem_storage", "disk_storage", "streams", "consumer"), -1)
    config = f"""
        operator: "{signed(operator, operator, type="operator")}"
        system_account: {system.public_key.decode()}
        resolver: MEMORY
        resolver_preload: {{
            {system.public_key.decode()}: "{signed(operator, system, type="account", limits=limits)}"
            {account.public_key.decode()}: "{signed(operator, account, type="account", limits=limits | storage)}"
        }}
    """
    parts = {
        "NATS USER JWT": signed(account, user, type="user", **unlimited),
        "USER NKEY SEED": user.seed.decode(),
    }
    creds = tmp_path / "user.creds"
    creds.write_text(
        "".join(f"-----BEGIN {name}-----\n{text}\n------END {name}------\n\n" for name, text in parts.items())
    )
    with ConfiguredNats(tmp_path, config) as server:
        assert_scores(start(nats_url=f"nats://127.0.0.1:{server.port}", nats_creds=creds))


@pytest.mark.parametrize(
    "limits", ["max_file: 40MB", "max_file: 1GB, disk_max_stream_bytes: 5MB", "max_file: -1"]
)
def test_an_account_that_requires_a_size_for_each_stream(start, settings, commands, tmp_path, limits):
    config = f"""accounts {{ TEAM {{
        jetstream {{ {limits}, max_bytes_required: true }}
        users: [{{ user: runscore, password: secret }}]
    }} }}"""
    with ConfiguredNats(tmp_path, config) as server:
        settings["nats_url"] = f"nats://runscore:secret@127.0.0.1:{server.port}"
        for _ in range(2):
            assert commands.run("migrate", **settings).stderr == ""
        assert_scores(start())


def user_allowed(*subjects):
    rights = {"publish": ["$JS.>", *subjects], "subscribe": ["_INBOX.>", "runscore.>"]}
    user = {"user": "runscore", "password": "secret", "permissions": rights}
    return f"authorization {json.dumps({'users': [user]})}"


def test_the_documented_subjects_are_enough(start, tmp_path):
    with ConfiguredNats(tmp_path, user_allowed("runscore.>")) as server:
        assert_scores(
            start(nats_url=f"nats://runscore:secret@127.0.0.1:{server.port}", nats_prefix="runscore")
        )


def test_a_subject_that_is_forbidden_is_named_with_the_fix(start, tmp_path):
    with ConfiguredNats(tmp_path, user_allowed("runscore.*.*")) as server:
        api = start(nats_url=f"nats://runscore:secret@127.0.0.1:{server.port}", nats_prefix="runscore")
        api.add_run()
        (fault,) = eventually(lambda: api.read("/v1/status")["faults"])
        assert (fault["work"], "runscore.>" in fault["fix"]) == ("publishing to NATS", True)
        api.stop()
