//! The results as lines of a Markdown table.

use crate::{
    catalogue::{Group, Row, Summary, Target, Work},
    measure::{Outcome, geometric_mean},
};

pub const HEADER: &str = "\
| Work | Stock | Heddle | musl | Stock over Heddle | Quartiles (rounds) | Target |
|---|--:|--:|--:|--:|--:|---|";

pub fn title(group: &Group) -> String {
    format!("| **{}** | | | | | | |", group.title)
}

pub fn failure(group: &Group, row: &Row) -> String {
    format!("| {}/{} | | | | failed | | |", group.name, row.name)
}

pub fn row(group: &Group, outcome: &Outcome) -> String {
    let amount = |value: f64| match outcome.row.work {
        Work::DirtyMemory(_) => format!("{value:.0} KiB"),
        _ => time(value),
    };
    format!(
        "| {}/{} | {} | {} | {} | {:.2}x | {:.2} to {:.2} ({}) | {} |",
        group.name,
        outcome.row.name,
        amount(outcome.stock),
        amount(outcome.heddle),
        outcome.musl.map(amount).unwrap_or_default(),
        outcome.ratio(),
        outcome.spread.0,
        outcome.spread.1,
        outcome.rounds,
        verdict(outcome.row.target, outcome.stock, outcome.heddle),
    )
}

pub fn summary(group: &Group, outcomes: &[Outcome]) -> Option<String> {
    match (&group.summary, outcomes) {
        (&Summary::Mean(rows, target), _) if rows == outcomes.len() => {
            let mean = geometric_mean(outcomes.iter().map(Outcome::ratio));
            let verdict = verdict(target, mean, 1.0);
            Some(format!("| geometric mean | | | | {mean:.2}x | | {verdict} |"))
        }
        (Summary::Growth(meaning), [first, second]) => {
            let musl = first.musl.zip(second.musl);
            Some(format!(
                "| {meaning} | {:.2} | {:.2} | {} | | | |",
                second.stock / first.stock,
                second.heddle / first.heddle,
                musl.map_or(String::new(), |(a, b)| format!("{:.2}", b / a)),
            ))
        }
        _ => None,
    }
}

fn verdict(target: Target, stock: f64, heddle: f64) -> String {
    let (goal, met) = match target {
        Target::None => return String::new(),
        Target::Ratio(least) => (format!("{least}x"), stock / heddle >= least),
        Target::Memory => {
            let most = stock + (stock * 0.02).max(64.0);
            (format!("at most {most:.0} KiB"), heddle <= most)
        }
    };
    format!("{goal}: {}", if met { "met" } else { "**short**" })
}

fn time(nanoseconds: f64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    let unit = units.into_iter().find(|unit| nanoseconds >= unit.0);
    let (size, name) = unit.unwrap_or((1.0, "ns"));
    let value = nanoseconds / size;
    let decimals = usize::from(value < 10.0) + usize::from(value < 100.0);
    format!("{value:.decimals$} {name}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn verdicts() {
        assert_eq!(verdict(Target::Ratio(2.0), 4.0, 2.0), "2x: met");
        assert_eq!(verdict(Target::Ratio(2.0), 3.9, 2.0), "2x: **short**");
        assert!(verdict(Target::Memory, 100.0, 164.0).ends_with("met"));
        assert!(verdict(Target::Memory, 10000.0, 10200.0).ends_with("met"));
        assert!(verdict(Target::Memory, 10000.0, 10204.0).ends_with("**short**"));
    }
}
