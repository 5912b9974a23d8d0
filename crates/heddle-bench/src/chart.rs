//! The ratios as an SVG bar chart, on a logarithmic scale.

use crate::{catalogue::Group, measure::Outcome};

const WIDTH: f64 = 760.0;
const PLOT_LEFT: f64 = 170.0;
const PLOT_WIDTH: f64 = 520.0;
const TOP: f64 = 62.0;
const LINE: f64 = 18.0;
/// Longer bars are cut off here, or they would squeeze the others flat.
const RANGE: (f64, f64) = (0.5, 32.0);

fn x(ratio: f64) -> f64 {
    let (least, most) = RANGE;
    PLOT_LEFT + PLOT_WIDTH * (ratio.clamp(least, most) / least).ln() / (most / least).ln()
}

fn text(x: f64, y: f64, attributes: &str, words: &str) -> String {
    format!("<text x=\"{x:.1}\" y=\"{y}\" {attributes}>{words}</text>\n")
}

fn bar(outcome: &Outcome, y: f64) -> String {
    let ratio = outcome.ratio();
    let (left, right) = (x(ratio.min(1.0)), x(ratio.max(1.0)));
    let colour = if ratio >= 1.0 { "#2a7ab0" } else { "#c8553d" };
    let decimals = usize::from(ratio < 2.0) + usize::from(ratio < 20.0);
    let name = outcome.row.name.replace('-', " ");
    format!(
        "{}<rect x=\"{left:.1}\" y=\"{}\" width=\"{:.1}\" height=\"12\" fill=\"{colour}\"/>\n{}",
        text(PLOT_LEFT - 8.0, y, "text-anchor=\"end\"", &name),
        y - 10.0,
        right - left,
        text(right + 5.0, y, "", &format!("{ratio:.decimals$}×")),
    )
}

pub fn draw(results: &[(&Group, Vec<Outcome>)]) -> String {
    const BOLD: &str = "font-weight=\"bold\"";
    let mut bars = String::new();
    let mut y = TOP;
    for (group, outcomes) in results.iter().filter(|(group, _)| group.charted) {
        y += LINE + 4.0;
        bars += &text(12.0, y, BOLD, group.title);
        for outcome in outcomes {
            y += LINE;
            bars += &bar(outcome, y);
        }
    }
    let (bottom, height) = (y + 8.0, y + LINE);

    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {WIDTH} {height}\" \
         width=\"{WIDTH}\" font-family=\"sans-serif\" font-size=\"12\" fill=\"#222\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n"
    );
    let title = "The stock loader's time over Heddle's (longer is faster)";
    svg += &text(12.0, 26.0, &format!("{BOLD} font-size=\"15\""), title);
    for ratio in [0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0] {
        let x = x(ratio);
        svg += &format!("<path d=\"M{x:.1} {TOP}V{bottom}\" stroke=\"#e2e2e2\"/>\n");
        svg += &text(x, TOP - 6.0, "text-anchor=\"middle\"", &format!("{ratio}×"));
    }
    svg + &bars + "</svg>\n"
}
