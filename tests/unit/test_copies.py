"""Which commands count as copies of one program."""

import shlex

import pytest

from process_triage.judge.copies import likeness
from tests.zoo.recordings import RecordedScene


def likeness_of(command, uid=1000):
    scene, argv = RecordedScene("daemon_in_its_own_session"), tuple(shlex.split(command))
    scene.change_process(scene.top.pid, comm=argv[0])
    scene.change_identity(scene.top.pid, argv=argv, exe=f"/usr/bin/{argv[0]}", uid=uid)
    return likeness(scene.view(), scene.top.pid)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("serve --port 3000", "serve --port 41873"),
        ("serve /work/alpha", "serve /home/dev/beta/"),
        ("serve --cwd=alpha", "serve --cwd=beta"),
        ("serve --name QxTr_k", "serve --name zzUv"),
        ("serve 3f2a9c1e-abcd-4e1f-beef-0a1b2c3d4e5f", "serve deadbeef-1234-4aaa-9f00-abcdefabcdef"),
        ("serve http://localhost:3000/a", "serve http://localhost:3001/b"),
        ("serve -c /tmp/tmpqwertyui.json", "serve -c /tmp/tmp_3k9xzab.json"),
        ("python /work/alpha/server.py", "python /work/beta/server.py"),
        ("node /work/tree-1/index.js", "node /work/tree-27/index.js"),
        ("claude -p 'Fix the tests'", "claude -p 'Write the docs' --verbose"),
        ("ssh-agent -s", "ssh-agent -a /tmp/agent"),
    ],
)
def test_copies_differ_in_folders_ports_and_ids(one, other):
    assert likeness_of(one) == likeness_of(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("python mail.py", "python notes.py"),
        ("python -m mail", "python -m notes"),
        ("python -c 'import mail'", "python -c 'import notes'"),
        ("node /srv/mail/index.js", "node /srv/notes/index.js"),
        ("java -jar /srv/mail.jar", "java -jar /srv/notes.jar"),
        ("openvpn --config /etc/home.ovpn", "openvpn --config /etc/office.ovpn"),
        ("tool serve", "tool watch"),
        ("serve --read-only", "serve"),
        ("proxy https://mail.example/mcp", "proxy https://notes.example/mcp"),
        ("aider", "goose"),
    ],
)
def test_another_script_config_host_or_mode_is_no_copy(one, other):
    assert likeness_of(one) != likeness_of(other)


def test_another_users_process_is_no_copy():
    assert likeness_of("serve", uid=1000) != likeness_of("serve", uid=1001)
