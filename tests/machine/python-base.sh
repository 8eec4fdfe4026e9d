#!/bin/sh
# Runs in the guest, which has no registry: makes localhost/python from its own Python, pip, busybox and wheels.
set -eu

linked=$(ldd /usr/bin/python3 /usr/lib/python3.11/lib-dynload/*.so /opt/pt/lib/python3.11/site-packages/*/*.so)
libraries=$(echo "$linked" | grep -o '/lib[^ :]* (' | tr -d ' (' | sort -u)
cp /opt/busybox.tar /tmp/python.tar
libraries="$libraries /lib/x86_64-linux-gnu/libgcc_s.so.1" # libc loads it to end a thread
# shellcheck disable=SC2086 # one word for each library
tar --append --file /tmp/python.tar --dereference --hard-dereference --exclude lib2to3 --exclude '*.exe' \
    --transform 's,bin/python3$,bin/python,' --transform 's,opt/pt/lib/python3.11/site-,usr/lib/python3/dist-,' \
    $libraries /usr/bin/python3 /usr/lib/python3.11 /opt/pt/lib/python3.11/site-packages/pip /opt/wheels
# Under emulation, compiling every installed module would take minutes.
docker import --change 'ENV PATH=/usr/bin:/bin LANG=C.UTF-8 PIP_NO_INDEX=1 PIP_FIND_LINKS=/opt/wheels PIP_COMPILE=0' \
    /tmp/python.tar localhost/python
rm /tmp/python.tar
