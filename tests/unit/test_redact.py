import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from process_triage.redact import MASK, redact_argv, redact_text

# Each is a command line or a log line, with § where the secret goes.
COMMANDS = [
    "app --password=§ --port 80",
    "app --token § --port 80",
    "app -apiKey §",
    "app --db.password=§",
    "java -Djavax.net.ssl.keyStorePassword=§ Main",
    "env API_KEY=§ PGPASSWORD=§ AWS_SECRET_ACCESS_KEY=§ SECRET_KEY_BASE=§ MYSQL_PWD=§ GH_PAT=§ app",
    "docker run --env=GITHUB_TOKEN=§ -e DB_PASS=§ -p 80:80 image",
    "docker login -u me -p § registry.example",
    "psql postgres://me:§@db:5432/shop",
    "app redis://:§@cache/0",
    "app me:§@tcp(db:3306)/shop",
    "wget 'https://example.test/a?page=2&access_token=§&sig=§&x=1'",
    "curl -H 'Authorization: Bearer §' -H 'X-Api-Key: §' http://example.test",
    "curl -H 'Cookie: §' http://example.test",
    "curl -u § --user § -sSu § http://example.test",
    "mysql -uroot -p§ shop",
    "sudo /usr/bin/mysqldump -p§ shop",
    "sshpass -p § ssh -p 22 host",
    "redis-cli -p 6379 -a § ping",
    "openssl rsa -passin § -passout § -in server.key",
    "smbclient -U § //host/share",
    "redis-server --requirepass §",
    "sh -c 'export TOKEN=§; mysql -p§ shop && ssh -p 22 host'",
    "bash -lc 'API_KEY=§ run --fast'",
    """app --config '{"api_key": "§", "max_tokens": 5}'""",
    "aws configure set aws_secret_access_key § --profile work",
    "npm config set //host/:_authToken §",
    "git config --global github.token §",
    "sh -c 'redis-cli config set requirepass § && echo done'",
    "nmcli device wifi connect home password §",
    "open https://example.test/?next=%2Fcb%3Faccess_token%3D§%26page%3D2&x=1",
    "app postgres%3A%2F%2Fme%3A§%40db",
]
LOG_LINES = [
    '{"password":"§","user":"me"}',
    r'{"body":"{\"client_secret\": \"§\"}"}',
    '{"msg":"using token=§","level":30}',
    "  api_key: §",
    "password = '§'",
    "headers={'Authorization': 'Basic §', 'Accept': '*/*'}",
    "Command '['app', '--token', '§']' returned 1",
    "os.environ['OPENAI_API_KEY'] = '§'",
    "Set-Cookie: §",
    "[(b'x-api-key', b'§'), (b'accept', b'*/*')]",
    '{"X-Api-Key":["§"],"Authorization":["Bearer §"]}',
    "map[Authorization:[Bearer §]]",
    '{"name":"DB_PASSWORD","value":"§"}',
    r'{"msg":"{\\\"token\\\":\\\"§\\\"}"}',
    "+ echo § | sudo -S ls",
    "smtp://me@example.test:§@mail:587",
    "<password>§</password>",
    "ALTER USER app WITH PASSWORD '§';",
    "-----BEGIN RSA PRIVATE KEY-----\n§\n-----END RSA PRIVATE KEY-----\nnext",
    "-----BEGIN OPENSSH PRIVATE KEY-----\n§",
    "Command '['mysqldump', '-uroot', '-p§', 'shop']' returned non-zero exit status 2.",
    r'{"msg":"ran [\"redis-cli\",\"-a\",\"§\"]"}',
    "spawnargs: [\n  'sshpass',\n  '-p',\n  '§',\n  'ssh'\n]",
    'running "npm" "config" "set" "_authToken" "§"',
    "Running [mysqldump, -p§, --password, §, shop]",
    '{"command": "mysql", "args": ["-u", "root", "-p§"]}',
    "access_token%3D§",
    "user%5Bpassword%5D=§",
    "state=%257B%2522password%2522%253A%2522§%2522%257D",
    "[Note] A temporary password is generated for root@localhost: §",
    "Your new password is §",
]
HARMLESS = [
    "llm --max-tokens 100 --tokenizer gpt2 --max_token=5",
    "ssh -p 2222 -i /home/me/.ssh/id_ed25519 git@example.test",
    "app --token-file /run/secrets/token --password-stdin --no-password db",
    "mysql -p shop -P 3306",
    "psql --password -h db",
    "sort --key=2 /etc/passwd",
    "curl --key /etc/tls/client.key http://localhost:8080/@scope/pkg",
    "env PWD=/srv/app SSH_AUTH_SOCK=/tmp/agent.1 TOKENIZERS_PARALLELISM=false make",
    "chromium --password-store=basic --remote-debugging-port=9222",
    "node /srv/task-runner-with-a-long-name/keyboard.js --author me",
    "cat: /etc/passwd: Permission denied",
    "KeyError: name",
    "cannot refresh token: connection refused",
    "SyntaxError: Unexpected token: }",
    "ssh -o PasswordAuthentication=no host",
    "kubectl get secret my-app-tls-2026-production",
    "ssh://git@example.test:22/repo@v1",
    "columns ['password', 'email']",
    "usage: login <token> <user>",
    "input_tokens=429 token_count: 12",
    "git config set user.name me2",
    'password authentication failed for user "app2"',
    "Invalid token: expected a string",
    "password reset for user: bob1984",
    "token for build42 expires at: 2026-03-01T09:15:00Z",
    "reading the password from: /run/secrets/db1",
    "['ssh', '-p', '2222', 'host']",
    "GET /search?q=max_tokens%3D5%20password%20reset",
]
secrets = st.text("abcdefXYZ0123456789_+-.", min_size=6, max_size=40).map("s3{}Z".format)


@pytest.mark.parametrize("template", COMMANDS + LOG_LINES)
@settings(max_examples=10)
@given(secret=secrets)
def test_masks_the_secret_and_nothing_else_in_text(template, secret):
    assert redact_text(template.replace("§", secret)) == template.replace("§", MASK)


@pytest.mark.parametrize("template", COMMANDS)
@settings(max_examples=10)
@given(secret=secrets)
def test_masks_the_secret_and_nothing_else_in_arguments(template, secret):
    assert redact_argv(shlex.split(template.replace("§", secret))) == shlex.split(template.replace("§", MASK))


@pytest.mark.parametrize("line", HARMLESS)
def test_leaves_look_alikes(line):
    assert redact_text(line) == line
    assert redact_argv(line.split()) == line.split()


def test_leaves_the_lines_that_diagnosis_reads():
    lines = Path(__file__).with_name("log_lines.txt").read_text().splitlines()
    assert [line for line in lines if redact_text(line) != line] == []


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("Unseal Key 1: §\nUnseal Key 2: §", "4jYbl2CBIv6SpkKj6Hos9iD32k5RfGkLzlosrrq/JgOm"),
        ("A temporary password is generated for root@localhost: §", "/k;d>Ja'#q1),"),
        ("+ aws configure set aws_secret_access_key §", "plain"),
    ],
)
def test_masks_all_of_a_labelled_value(template, secret):
    assert redact_text(template.replace("§", secret)) == template.replace("§", MASK)


@pytest.mark.parametrize(
    "prefix", ["sk-ant-api03-", "sk_live_", "ghp_", "github_pat_", "glpat-", "xoxb-", "hf_", "npm_", "AIza", "ya29."]
)
def test_masks_a_known_prefix_without_a_name(prefix):
    assert redact_text(f"sent {prefix}{'a1B2' * 9} twice") == f"sent {MASK} twice"


@pytest.mark.parametrize(
    "before", [r"one\nsk-ant-", "Bearer%20sk-ant-", "/keys/sk-ant-", "/bot12345678:", "set aws_secret_access_key "]
)
def test_masks_a_token_wherever_it_starts(before):
    assert "a1B2" not in redact_text(before + "a1B2" * 9)


@pytest.mark.parametrize("token", ["AKIA" + "A1B2" * 4, "eyJhbGciOiJub25lIn0.eyJzdWIiOiIxIn0.c2ln"])
def test_masks_a_known_shape(token):
    assert redact_argv(["app", token]) == ["app", MASK]


@pytest.mark.parametrize("secret", ["two words", "a;b&c,d", "p@ss:w/rd", "it's"])
def test_masks_all_of_an_awkward_password(secret):
    masked = redact_argv(["app", f"--password={secret}", "--token", secret])
    assert masked == ["app", f"--password={MASK}", "--token", MASK]
    assert redact_text(f'password="{secret}" next') == f'password="{MASK}" next'


@pytest.mark.parametrize("secret", ["p@ss", "a/b+c", "a:b"])
def test_masks_all_of_an_unescaped_url_password(secret):
    assert redact_text(f"amqp://me:{secret}@host/queue") == f"amqp://me:{MASK}@host/queue"


pieces = st.sampled_from(
    [
        *"=:\"' \n\\@&?;,/{}x",
        "--token",
        "password",
        "key",
        "curl",
        "-u",
        "mysql",
        "-p",
        "://",
        "Authorization",
        "Bearer ",
        "set ",
        "%3D",
        "%22",
        "', '",
        " is ",
        "a1b2c3",
    ]
)
jumbles = st.lists(pieces, max_size=14).map("".join)


@settings(max_examples=1000)
@given(jumbles | st.text())
def test_masking_text_twice_changes_nothing(text):
    assert redact_text(redact_text(text)) == redact_text(text)


@settings(max_examples=300)
@given(st.lists(pieces | jumbles, max_size=6))
def test_masking_arguments_twice_changes_nothing(argv):
    once = redact_argv(argv)
    assert len(once) == len(argv)
    assert redact_argv(once) == once


def test_an_ordinary_command_line_loads_no_rules():
    code = (
        "from process_triage import redact; redact.redact_argv(['node', '/srv/app/server.js', '--port', '3000']);"
        "import sys; print('process_triage.redact.names' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
