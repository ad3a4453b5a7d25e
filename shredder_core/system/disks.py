"""What kind of disk holds a path, and what to tell the user when it cannot be written."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from shredder_core.errors import MAKE_ROOM
from shredder_core.system.files import DISK_FULL
from shredder_core.system.paths import home

NOT_WRITABLE = (errno.EROFS, errno.EACCES, errno.EPERM)
"""The error numbers which mean that writing is not allowed."""

# Linux puts "fuse." before the name of a file system that runs in user space.
_NETWORK_FILE_SYSTEMS = {
    *("nfs", "nfs4", "cifs", "smb3", "smbfs", "afs", "afpfs", "webdav", "davfs", "sshfs", "rclone"),
    *("lustre", "gpfs", "beegfs", "panfs", "ceph", "ceph-fuse", "glusterfs", "gfs2", "ocfs2"),
    *("9p", "vboxsf", "vmhgfs-fuse", "virtiofs", "drvfs"),
}


def is_on_network(path: Path) -> bool:
    """Say whether a path is on a network file system, or in a folder that a virtual machine shares with its host."""
    path = path.resolve()
    if path.drive.startswith("\\\\"):
        return True
    with suppress(OSError):
        mounts = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
        if mounts:
            # Of two mounts in one place, such as the automounter's and the real one, the later counts.
            mount = max(reversed(mounts), key=lambda mount: len(mount.mountpoint))
            return mount.fstype.removeprefix("fuse.") in _NETWORK_FILE_SYSTEMS or "remote" in mount.opts.split(",")
    return False


def free_bytes(path: Path) -> int:
    """Return the room on the disk that holds a path, which need not exist yet."""
    return shutil.disk_usage(next(place for place in (path, *path.absolute().parents) if place.exists())).free


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Add the path to the error of a full disk. The system names no file when a write to an open one fails."""
    try:
        yield
    except OSError as error:
        if error.errno in DISK_FULL and error.filename is None:
            error.filename = str(path)
        raise


def full_store_message(folder: Path) -> str:
    """Say that there is no room for the store, or for a folder in it, and how to make some."""
    return (
        f"The disk that holds {folder} is full, or your quota on it is used up. {MAKE_ROOM} "
        "You can also set SHREDDER_HOME to a folder on another disk."
    )


def read_only_store_message(folder: Path) -> str:
    """Say that the store may not be written, and what to do about it."""
    return (
        f"The store in {folder} is read-only. Make it writable, or copy it to a folder of your own and set "
        "SHREDDER_HOME to that."
    )


def write_failure_message(error: OSError) -> str | None:
    """Explain a full disk or a read-only store, naming the place that failed. Return None for any other error."""
    path = Path(os.fsdecode(error.filename)).absolute() if isinstance(error.filename, str | bytes | Path) else None
    is_in_store = path is not None and path.is_relative_to(home())
    if error.errno not in DISK_FULL:
        return read_only_store_message(home()) if is_in_store and error.errno == errno.EROFS else None
    if path is None:
        return (
            f"A disk is full, or your quota on it is used up. Check the one that holds the store ({home()}), and "
            f"the one for temporary files. {MAKE_ROOM}"
        )
    if is_in_store:
        # A part of the store, such as its cache, may be a link to another disk.
        part = home().joinpath(*path.relative_to(home()).parts[:1])
        return full_store_message(part.resolve() if part.is_symlink() else home())
    return f"The disk that holds {path} is full, or your quota on it is used up. Free some space there."
