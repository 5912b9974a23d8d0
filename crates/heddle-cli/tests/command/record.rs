//! Files that earlier releases adopted. Never make those in `tests/frozen` again: add new ones.

use std::fs;

use heddle_tests::needs;

use crate::installed::{Installed, package_path};

fn frozen(name: &str) -> Vec<u8> {
    fs::read(package_path("tests/frozen").join(name)).expect(name)
}

#[test]
fn version_1_is_restored() {
    needs!(SystemLibc);
    let dir = Installed::new();
    for name in ["v1-in-place", "v1-padding", "v1-new-segment"] {
        dir.write("file", frozen(name));
        dir.heddle(["restore", "file"]).stock().assert_prints("file: restored\n");
        assert!(dir.read("file") == frozen("original"), "{name}");
    }
}

#[test]
fn a_later_version_is_refused() {
    needs!(SystemLibc);
    let dir = Installed::new();
    let mut bytes = frozen("v1-in-place");
    let version = bytes.len() - 16;
    bytes[version] = 2;
    dir.write("file", &bytes);
    for verb in ["adopt", "restore"] {
        dir.heddle([verb, "file"]).stock().assert_fails(1, &["version 2", "a later one"]);
    }
    assert!(dir.read("file") == bytes);
}

#[test]
fn any_damage_to_a_record_is_noticed() {
    needs!(SystemLibc);
    let dir = Installed::new();
    let (adopted, original) = (frozen("v1-in-place"), frozen("original"));
    let damage = |offset: usize| {
        let mut bytes = adopted.clone();
        bytes[offset] ^= 0x80;
        dir.write(format!("damaged/{offset}"), bytes)
    };
    let files: Vec<_> = (original.len()..adopted.len()).map(damage).collect();
    let outcome = dir.heddle(["restore"]).args(&files).stock();
    assert_eq!(outcome.stderr.matches("cannot restore").count(), files.len(), "{outcome}");
}
