from lockpoint.cargo.changes import changed_packages
from lockpoint.cargo.lockfile import PackageId


def packages(*texts):
    return [PackageId(*f"{text} crates.io".split()[:3]) for text in texts]


def test_each_dropped_package_pairs_with_its_closest_successor():
    old = packages("rand 0.7.0", "rand 0.8.0", "rand 0.3.0", "log 0.4.0", "gone 1.0.0", "same 1.0.0")
    new = packages("rand 0.7.3", "rand 0.9.0", "log 0.4.0 git", "log 0.4.1", "same 1.0.0")
    assert [(name, a and a.version, b and b.version) for name, a, b in changed_packages(old, new)] == [
        ("gone", "1.0.0", None),
        ("log", "0.4.0", "0.4.0"),
        ("log", None, "0.4.1"),
        ("rand", "0.3.0", None),
        ("rand", "0.7.0", "0.7.3"),
        ("rand", "0.8.0", "0.9.0"),
    ]
