//! Constructors and destructors run in the stock loader's order.

use std::fs;

use heddle_tests::{Scratch, needs};

use crate::linking::{Compare, Random, bare_script, node, renamed, script};

const NODES: usize = 10;
const SEEDS: u64 = 25;
const PLACEHOLDERS: [&str; 3] = ["nodeA", "nodeB", "nodeC"];

/// Libraries with 0 to 3 dependencies, whose names can be overwritten.
fn templates(dir: &Scratch) -> Vec<Vec<u8>> {
    let mut needed = String::new();
    let mut templates = Vec::new();
    for next in PLACEHOLDERS.into_iter().chain(["last"]) {
        let recipe = format!("loud.c -Wl,--no-as-needed {needed}");
        templates.push(fs::read(dir.bare_library("template.so", &recipe)).unwrap());
        dir.write(format!("lib{next}.so"), &templates[0]);
        needed += &format!(" -l{next}");
    }
    templates
}

/// Writes a random graph into `folder`. Without `cycles`, edges lead only to higher numbers.
fn graph(dir: &Scratch, templates: &[Vec<u8>], folder: &str, random: &mut Random, cycles: bool) {
    for node in 0..NODES {
        let mut choices: Vec<_> =
            (0..NODES).filter(|&other| other > node || (cycles && other < node)).collect();
        let count = random.below(templates.len()).min(choices.len());
        let mut names = vec![("nodeS", format!("node{node}"))];
        for placeholder in &PLACEHOLDERS[..count] {
            let needed = choices.swap_remove(random.below(choices.len()));
            names.push((placeholder, format!("node{needed}")));
        }
        let library = renamed(&templates[count], &names);
        dir.write(format!("{folder}/libnode{node}.so"), library);
    }
}

fn opens_and_closes(random: &mut Random) -> String {
    let mut steps = String::new();
    let mut open = Vec::new();
    for _ in 0..12 {
        if !open.is_empty() && random.below(5) < 2 {
            let node = open.swap_remove(random.below(open.len()));
            steps += &format!("say close{node}; close libnode{node}.so;");
        } else {
            let (node, mode) = (random.below(NODES), ["now", "lazy,global"][random.below(2)]);
            steps += &format!("say open{node}; open libnode{node}.so {mode};");
            open.push(node);
        }
    }
    steps
}

fn random_graphs(cycles: bool, opening: bool) {
    let dir = Scratch::new("linking");
    let templates = templates(&dir);
    for node in 0..NODES {
        dir.write(format!("libnode{node}.so"), &templates[0]);
    }
    let linked = bare_script(&dir, "linked", "-lnode4 -lnode0 -lnode7 -lnode2");
    let plain = bare_script(&dir, "plain", "");
    for seed in 0..SEEDS {
        let (folder, mut random) = (format!("seed{seed}"), Random(seed));
        graph(&dir, &templates, &folder, &mut random, cycles);
        let run = match (opening, seed % 4) {
            (false, _) => linked.clone(),
            (true, 0) => linked.steps(&opens_and_closes(&mut random)),
            (true, _) => plain.steps(&opens_and_closes(&mut random)),
        };
        let run = run.steps("list; say exit").env("LD_LIBRARY_PATH", folder);
        let stock = run.passes_like_stock();
        assert!(stock.stdout.contains("+node"), "{stock}");
    }
}

#[test]
fn random_graphs_at_start_up() {
    needs!(SystemLibc);
    random_graphs(false, false);
}

#[test]
fn random_graphs_with_cycles_at_start_up() {
    needs!(SystemLibc);
    random_graphs(true, false);
}

#[test]
fn random_graphs_opened_and_closed() {
    needs!(SystemLibc);
    random_graphs(false, true);
}

#[test]
fn random_graphs_with_cycles_opened_and_closed() {
    needs!(SystemLibc);
    random_graphs(true, true);
}

#[test]
fn every_kind_of_constructor_has_its_turn() {
    let dir = Scratch::new("linking");
    let phases = |name| format!("phases.c -DNAME=\"{name}\" -Wl,-init,old_init,-fini,old_fini");
    dir.library("libearly.so", &format!("{} -Wl,-Bsymbolic", phases("linked")));
    dir.library("liblate.so", &format!("{} -Wl,-Bsymbolic", phases("opened")));
    let stock = script(&dir, &format!("{} -DPROGRAM -learly", phases("program")))
        .steps("open liblate.so now; close liblate.so; open liblate.so now; say exit")
        .passes_like_stock();
    let start = "program preinit\nlinked init\nlinked early 11 exit 1\n";
    assert!(stock.stdout.starts_with(start), "{stock}");
}

#[test]
fn initfirst_goes_first() {
    let dir = Scratch::new("linking");
    node(&dir, "a", "-DLOUD -Wl,-z,initfirst");
    node(&dir, "b", "-DLOUD");
    node(&dir, "top", "-DLOUD -la -lb");
    script(&dir, "-la -lb").both_print("+a|+b|-a|-b");
    script(&dir, "")
        .steps("open libtop.so now; close libtop.so")
        .both_print("+a|+b|+top|-top|-b|-a");
}

#[test]
fn a_binding_orders_destructors() {
    let dir = Scratch::new("linking");
    node(&dir, "a", "-DLOUD");
    node(&dir, "b", "-DLOUD -DUSES=is_a");
    script(&dir, "")
        .steps("open liba.so lazy,global; open libb.so lazy; call libb.so use_b")
        .both_print("+a|+b|a|-b|-a");
}

#[test]
fn constructors_may_open_close_and_exit() {
    let dir = Scratch::new("linking");
    node(&dir, "inner", "-DLOUD");
    dir.bare_library("libnested.so", "nested.c");
    node(&dir, "top", "-DLOUD -lnested");
    for flags in ["", "-ltop", "-linner -ltop"] {
        let run = script(&dir, flags).steps("open libtop.so now; close libtop.so; say exit");
        assert!(run.passes_like_stock().stdout.contains("closed 0"));
        assert_eq!(run.env("EXIT_EARLY", "1").same_as_stock().status, 7);
    }
}
