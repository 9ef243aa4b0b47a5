"""Event files as other tools write them, each built here from its format's description."""

import struct

import numpy as np

from synth_core.events import make_events


def random_events(count=2000, width=64, height=48, duration_us=500_000, seed=0):
    rng = np.random.default_rng(seed)
    x, y, p = rng.integers(0, [[width], [height], [2]], (3, count))
    x[-1], y[-1] = width - 1, height - 1
    return make_events({"x": x, "y": y, "t": np.sort(rng.integers(0, duration_us, count)), "p": p})


def evt2_words(events):
    words = []
    for x, y, t, p in events.tolist():
        words += [0x8 << 28 | (t >> 6) % 2**28, p << 28 | t % 64 << 22 | x << 11 | y]
    return np.array(words, "<u4").tobytes()


def evt21_words(events, legacy=False):
    pairs = []
    for x, y, t, p in events.tolist():
        pairs += [(0, 0x8 << 28 | (t >> 6) % 2**28), (1 << x % 32, p << 28 | t % 64 << 22 | x // 32 * 32 << 11 | y)]
    return np.array(pairs, "<u4")[:, :: -1 if legacy else 1].tobytes()


def evt3_words(events):
    """Every other event is a vector, of 12 and then 8 columns."""
    words = []
    for number, (x, y, t, p) in enumerate(events.tolist()):
        words += [0x8000 | (t >> 12) % 4096, 0x6000 | t % 4096, y]
        mask = 1 << x % 20
        vector = [0x3000 | p << 11 | x - x % 20, 0x4000 | mask % 4096, 0x5000 | mask >> 12]
        words += vector if number % 2 else [0x2000 | p << 11 | x]
    return np.array(words, "<u2").tobytes()


def dat_file(events, kind=12):
    records = [struct.pack("<II", t % 2**32, p << 28 | y << 14 | x) for x, y, t, p in events.tolist()]
    return b"% Version 2\n% Height 48\n% Width 64\n" + bytes([kind, 8]) + b"".join(records)


def davis_file(events, chip="Davis346red", size=(346, 260), cameras=0):
    x, y, t, p = (events[name].astype(np.int64) for name in "xytp")
    addresses = (size[1] - 1 - y) << 22 | (size[0] - 1 - x) << 12 | p << 11 | cameras
    header = "#!AER-DAT2.0\r\n" + (f"# AEChip: eu.seebetter.{chip}\r\n" if chip else "")
    return header.encode() + np.column_stack([addresses, t]).astype(">u4").tobytes()


def aedat31_file(events):
    """A packet of one trigger, and then the events, with one more that is marked as not valid."""
    records = [struct.pack("<Ii", x << 17 | y << 2 | p << 1 | 1, t) for x, y, t, p in events.tolist()]
    records.append(struct.pack("<Ii", 5 << 17, 7))
    header = b"#!AER-DAT3.1\r\n#Format: RAW\r\n#Source 1: DVS128\r\n#!END-HEADER\r\n"
    trigger = struct.pack("<HHIIIIII", 0, 1, 8, 4, 0, 1, 1, 1) + b"\1" * 8
    head = struct.pack("<HHIIIIII", 1, 1, 8, 4, 0, len(records), len(records), len(events))
    return header + trigger + head + b"".join(records)


def write_bag(path, events_by_topic):
    """A ROS 1 `.bag`, or a ROS 2 bag's folder, of dvs_msgs/EventArray, as rosbags itself serialises them."""
    from rosbags import rosbag1, rosbag2
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    is_ros1, name = path.suffix == ".bag", "dvs_msgs/msg/EventArray"
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    event = "uint16 x\nuint16 y\nbuiltin_interfaces/Time ts\nbool polarity"
    store.register(get_types_from_msg(event, "dvs_msgs/msg/Event"))
    store.register(get_types_from_msg("std_msgs/Header header\nuint32 height\nuint32 width\nEvent[] events", name))
    Time, Event = store.types["builtin_interfaces/msg/Time"], store.types["dvs_msgs/msg/Event"]
    header = store.types["std_msgs/msg/Header"](*[0] * is_ros1, Time(0, 0), "dvs")
    serialise = store.serialize_ros1 if is_ros1 else store.serialize_cdr
    with rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(path, version=9) as bag:
        for topic, events in events_by_topic.items():
            connection = bag.add_connection(topic, name, typestore=store)
            for number, part in enumerate([events[:0], *np.array_split(events, 3)]):
                listed = [Event(x, y, Time(t // 10**6, t % 10**6 * 1000), p) for x, y, t, p in part.tolist()]
                bag.write(connection, number + 1, serialise(store.types[name](header, 48, 64, listed), name))
    return path
