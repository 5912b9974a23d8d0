//! A static program has a loader of its own inside. When that loads libc.so.6, it maps the
//! system's loader as a plain library and never runs its entry point.

use heddle_tests::{Scratch, Way, needs};

use crate::linking::Compare;

fn check(step: &str, expected: &str) {
    needs!(SystemLibc);
    let dir = Scratch::new("tools");
    // `__tls_get_addr` does not work in a static program, with any loader.
    dir.library("libplugin.so", "static.c -DLIBRARY -ftls-model=initial-exec -lm");
    // libc has the `files` service built in, and loads this one.
    dir.write("nsswitch.conf", "passwd: compat\n");
    for kind in ["-static", "-static-pie"] {
        dir.compile("main", &format!("static.c {kind}"));
        let main = dir.command("./main").arg(step).only(&[Way::Mounted]);
        let main = main.mount("nsswitch.conf", "/etc/nsswitch.conf");
        main.both_print(expected);
    }
}

#[test]
fn dlopen() {
    check("dlopen", "6 A 0.841");
}

#[test]
fn nss() {
    check("nss", "root");
}

#[test]
fn iconv() {
    check("iconv", "ą");
}
