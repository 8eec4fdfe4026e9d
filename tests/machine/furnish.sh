#!/bin/sh
# Runs once, in a chroot of the new disk: the users, the network, and pt's dependencies.
set -eu

echo guest >/etc/hostname
echo "127.0.0.1 localhost guest" >/etc/hosts
: >/etc/resolv.conf
echo "/dev/vda / ext4 defaults 0 0" >/etc/fstab
echo "LANG=C.UTF-8" >/etc/default/locale
echo "kernel.yama.ptrace_scope = 1" >/etc/sysctl.d/yama.conf # as on Ubuntu
printf '[Match]\nName=en*\n[Network]\nAddress=10.0.2.15/24\nGateway=10.0.2.2\n' >/etc/systemd/network/wired.network
systemctl enable systemd-networkd
# Nothing may wake up in the middle of a scene.
systemctl mask systemd-networkd-wait-online.service apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer \
    e2scrub_all.timer e2scrub_reap.service fstrim.timer podman-auto-update.timer podman-auto-update.service

useradd --create-home --shell /bin/bash --groups docker dev
useradd --create-home --shell /bin/bash guest
echo "dev ALL=(ALL) NOPASSWD: ALL" >/etc/sudoers.d/dev
printf 'AuthorizedKeysFile /etc/ssh/key.pub\nMaxSessions 100\n' >/etc/ssh/sshd_config.d/tests.conf

python3 -m venv /opt/pt
/opt/pt/bin/pip install --quiet --no-index --find-links /opt/wheels "$@"
ln -s /opt/pt/bin/pt /usr/local/bin/pt

mkdir -p /tmp/busybox/bin /tmp/busybox/etc /tmp/busybox/tmp
cp /bin/busybox /tmp/busybox/bin/
chroot /tmp/busybox /bin/busybox --install -s /bin
chmod 1777 /tmp/busybox/tmp
tar -C /tmp/busybox -cf /opt/busybox.tar .
rm -r /tmp/busybox
