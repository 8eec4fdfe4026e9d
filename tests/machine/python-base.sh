#!/bin/sh
# Runs in the guest, which has no registry: makes localhost/python from its own Python, busybox and wheels.
set -eu

libraries=$(ldd /usr/bin/python3 /usr/lib/python3.11/lib-dynload/*.so | grep -o '/lib[^ :]* (' | tr -d ' (' | sort -u)
cp /opt/busybox.tar /tmp/python.tar
# shellcheck disable=SC2086 # one word for each library
tar --append --file /tmp/python.tar --dereference --hard-dereference --absolute-names --transform 's,^/,,' $libraries \
    /usr/bin/python3.11 /usr/lib/python3.11 /usr/lib/python3/dist-packages /usr/share/python-wheels /opt/wheels
mkdir -p /tmp/links/usr/bin
ln -sf python3.11 /tmp/links/usr/bin/python
tar --append --file /tmp/python.tar -C /tmp/links usr/bin/python
docker import --change 'ENV PATH=/usr/bin:/bin LANG=C.UTF-8 PIP_NO_INDEX=1 PIP_FIND_LINKS=/opt/wheels' \
    /tmp/python.tar localhost/python
rm -r /tmp/python.tar /tmp/links
