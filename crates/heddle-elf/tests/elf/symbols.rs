//! Symbols, versions and the dynamic section, against readelf and against a known library.

use std::process::Command;

use heddle_elf::dynamic::Relation;
use heddle_elf::hash::sysv_hash;
use heddle_elf::symbols::{Query, Symbol, Symbols, Wanted};

use crate::exercise::elf::File;
use crate::samples::{LIBRARIES, Sample, output_of};

/// Gives the number of definitions.
fn compare_with_readelf(sample: &Sample) -> usize {
    let file = File::parse(&sample.bytes).unwrap();
    let symbols = Symbols::parse(&file.dynamic().unwrap(), &file).unwrap();
    let listing = output_of(Command::new("readelf").args(["--dyn-syms", "-W"]).arg(&sample.path));
    let (mut definitions, mut last) = (0, 0);
    for line in listing.replace("[VARIANT_PCS]", "").lines() {
        let fields: Vec<_> = line.split_whitespace().collect();
        let [number, value, _, _, "GLOBAL" | "WEAK" | "UNIQUE", _, section, full_name, ..] =
            fields[..]
        else {
            continue;
        };
        let index = number.trim_end_matches(':').parse().unwrap();
        let (name, version) = full_name.split_once('@').unwrap_or((full_name, ""));
        let is_default = version.is_empty() || version.starts_with('@');
        let version =
            Some(version.trim_start_matches('@').as_bytes()).filter(|version| !version.is_empty());
        let query = symbols.query(index).unwrap();
        assert_eq!(query.name, name.as_bytes());
        assert_eq!(symbols.get(index).unwrap().value(), usize::from_str_radix(value, 16).unwrap());
        // readelf leaves out the version of the symbol that stands for it.
        if query.version.name() == Some(query.name) {
            last = index;
            continue;
        }
        assert_eq!(query.version.name(), version, "{line}");
        let find = |version| {
            symbols.find(&Query::new(query.name, version)).map(|symbol| symbols.index_of(symbol))
        };
        let is_defined = section != "UND";
        assert_eq!(
            find(version.map_or(Wanted::Oldest, Wanted::exactly)) == Some(index),
            is_defined,
            "{line}"
        );
        assert_eq!(find(Wanted::Default) == Some(index), is_defined && is_default, "{line}");
        assert_eq!(find(Wanted::exactly(b"NO_SUCH_VERSION")).filter(|_| version.is_some()), None);
        assert_eq!(symbols.value_of(format!("{name}~").as_bytes()), None);
        if is_defined {
            (definitions, last) = (definitions + 1, index);
        }
    }
    assert!(symbols.listed().any(|(index, _)| index == last));
    definitions
}

#[test]
fn the_systems_libraries_read_as_readelf_shows_them() {
    for name in ["libc.so.6", "libm.so.6", "libgcc_s.so.1", "libstdc++.so.6"] {
        let path = output_of(Command::new("cc").arg(format!("-print-file-name={name}")));
        assert!(compare_with_readelf(&Sample::read(path.trim().into())) > 100);
    }
}

#[test]
fn both_hash_styles_read_as_readelf_shows_them() {
    for sample in &*LIBRARIES {
        assert_eq!(compare_with_readelf(sample), 7);
    }
}

#[test]
fn a_reference_without_a_version_gets_the_oldest_or_else_the_default() {
    for sample in &*LIBRARIES {
        let file = File::parse(&sample.bytes).unwrap();
        let symbols = Symbols::parse(&file.dynamic().unwrap(), &file).unwrap();
        let version_for = |name: &str, wanted| {
            let symbol = symbols.find(&Query::new(name.as_bytes(), wanted))?;
            symbols.query(symbols.index_of(symbol))?.version.name()
        };
        assert_eq!(version_for("answer", Wanted::Oldest), Some(&b"V1"[..]));
        assert_eq!(version_for("answer", Wanted::Default), Some(&b"V2"[..]));
        assert_eq!(version_for("recent", Wanted::Oldest), Some(&b"V2"[..]));
        assert_eq!(version_for("gone", Wanted::Oldest), None);

        let defines = |name: &[u8]| symbols.defines_version(name, sysv_hash(name));
        assert!(defines(b"V1") && defines(b"V2") && defines(b"libsample.so") && !defines(b"V3"));
        let mut needs = Vec::new();
        symbols.version_lists.for_each_need(|need| needs.push(need)).unwrap();
        let string = |offset: u32| symbols.strings.get(offset as usize).unwrap();
        assert!(needs.iter().any(|need| need.file.map(string) == Some(b"libc.so.6")));
        assert!(needs.iter().all(|need| !defines(string(need.name))));
    }
}

#[test]
fn the_dynamic_section_says_what_the_linker_was_told() {
    let origin = Some(&b"$ORIGIN"[..]);
    for (sample, expected) in LIBRARIES.iter().zip([(None, origin, false), (origin, None, true)]) {
        let dynamic = File::parse(&sample.bytes).unwrap().dynamic().unwrap();
        assert_eq!((dynamic.rpath(), dynamic.runpath(), dynamic.binds_now()), expected);
        assert_eq!(dynamic.soname, Some(&b"libsample.so"[..]));
        assert_eq!(dynamic.dependencies().next(), Some(Ok((Relation::Needed, &b"libc.so.6"[..]))));
    }
}
