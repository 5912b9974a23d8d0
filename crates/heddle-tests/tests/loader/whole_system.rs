//! Comparisons over all that is installed. Run them with `--ignored`.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use heddle_tests::{Outcome, Scratch, Way, needs, platform};

use crate::linking::{Compare, listing};

/// The ELF files in a folder, without symbolic links.
fn elf_files(folder: &Path) -> Vec<PathBuf> {
    let is_elf = |path: &PathBuf| {
        let mut magic = [0; 4];
        let read = |mut file: File| file.read_exact(&mut magic);
        path.is_file()
            && !path.is_symlink()
            && File::open(path).and_then(read).is_ok()
            && magic == *b"\x7fELF"
    };
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = entries.filter(is_elf).collect();
    files.sort();
    assert!(!files.is_empty(), "{folder:?}");
    files
}

#[test]
#[ignore = "takes minutes: lists every program in /usr/bin under both loaders"]
fn every_program_resolves_the_same_files() {
    needs!(SystemLibc);
    let dir = Scratch::new("programs");
    let mut faults = String::new();
    for program in elf_files("/usr/bin".as_ref()) {
        let run = dir.command(&program).loader_options(["--list"]);
        let (stock, heddle) = (run.stock(), run.run(Way::Command));
        // The stock loader crashes on some static programs.
        let crashed = stock.status > 128 && heddle.status < 128;
        if !crashed && (stock.status, listing(&stock)) != (heddle.status, listing(&heddle)) {
            faults += &format!("{stock}{heddle}\n");
        }
    }
    assert!(faults.is_empty(), "{faults}");
}

#[test]
#[ignore = "takes minutes: opens every system library under both loaders"]
fn every_library_that_the_stock_loader_opens_opens() {
    needs!(SystemLibc);
    let dir = Scratch::new("programs");
    let open = dir.program("open_one", "open_one.c");
    let mut faults = String::new();
    let mut opened = 0;
    for library in elf_files(platform().system_loader().parent().unwrap()) {
        let run = open.arg(&library);
        if run.stock().status == 0 {
            opened += 1;
            let heddle = run.run(Way::Command);
            if heddle.status != 0 {
                faults += &format!("{heddle}\n");
            }
        }
    }
    assert!(opened > 0 && faults.is_empty(), "{opened} tried\n{faults}");
}

/// Each test's name and verdict, from a JUnit report. The verbose log has other threads' output in it.
fn results(outcome: &Outcome) -> String {
    let verdict = |case: &str| {
        let name = case.split('"').next().expect("a name");
        let failure = ["<skipped", "<error", "<failure"].into_iter().find(|tag| case.contains(tag));
        format!("{name} {}", failure.map_or("ok", |tag| &tag[1..]))
    };
    let lines: Vec<_> = outcome.stdout.split("<testcase name=\"").skip(1).map(verdict).collect();
    lines.join("\n")
}

#[test]
#[ignore = "takes minutes: runs six of CPython's regression tests under both loaders"]
fn cpythons_regression_tests_give_the_same_results() {
    needs!(SystemLibc);
    let dir = Scratch::new("programs");
    for name in ["ctypes", "threading", "import", "ssl", "subprocess", "signal"] {
        let view = dir
            .command("/bin/sh")
            .arg("-c")
            .arg(format!("/usr/bin/python3 -B -m test --use=none --junit-xml report.xml test_{name} >&2; cat report.xml; rm report.xml"))
            .only(&[Way::Mounted])
            .timeout(900)
            .same_view(results);
        let passed = view.lines().filter(|line| line.ends_with(" ok")).count();
        assert!(passed > 20, "is libpython3.11-testsuite installed?\n{view}");
        println!("test_{name}: {passed} of {} pass under both", view.lines().count());
    }
}
