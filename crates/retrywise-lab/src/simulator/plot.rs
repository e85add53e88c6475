//! Load over time as SVG: a panel for each policy, all on one scale.

use std::time::Duration;

use retrywise_core::show_duration;
use svg::Document;
use svg::node::element::path::Data;
use svg::node::element::{Group, Path, Rectangle, Text, Title};

use super::{Level, Run, Setup};
use crate::Scenario;
use crate::model::BRIEF_OUTAGE;

// Mid-tones on no background, to be read on light and dark pages alike.
const INK: &str = "#737d89";
const FIRST_TRIES: &str = "#3f88d4";
const RETRIES: &str = "#e0620d";

const WIDTH: f64 = 820.0;
const LEFT: f64 = 56.0;
const RIGHT: f64 = WIDTH - 20.0;
const HEADER: f64 = 60.0;
const CAPTION: f64 = 36.0;
const PLOT: f64 = 96.0;
const FOOTER: f64 = 30.0;

/// Draws the runs of one comparison.
pub fn plot(setup: &Setup, runs: &[Run]) -> String {
    let scale = Scale::of(runs);
    let bottom = HEADER + (CAPTION + PLOT) * runs.len() as f64;
    let title = format!("Tries in flight: {} clients, {}", setup.clients, setup.scenario);
    let mut document = Document::new()
        .set("viewBox", (0.0, 0.0, WIDTH, bottom + FOOTER))
        .set("width", WIDTH)
        .set("font-family", "system-ui, Helvetica, Arial, sans-serif")
        .set("font-size", 13)
        .set("fill", INK)
        .set("role", "img")
        .add(Title::new(&title))
        .add(text(&title, LEFT, 24.0).set("font-size", 18).set("font-weight", "bold"))
        .add(text(setup.scenario.description(), LEFT, 46.0))
        .add(text("■ first tries", RIGHT - 170.0, 24.0).set("fill", FIRST_TRIES))
        .add(text("■ retries", RIGHT - 65.0, 24.0).set("fill", RETRIES));
    for (row, run) in runs.iter().enumerate() {
        let top = HEADER + CAPTION + (CAPTION + PLOT) * row as f64;
        let panel = panel(setup.scenario, run, &scale);
        document = document.add(panel.set("transform", format!("translate(0 {top})")));
    }
    for tick in scale.ticks() {
        let label = text(&show_duration(tick), scale.x(tick), bottom + 19.0);
        document = document.add(label.set("text-anchor", "middle"));
    }
    format!("{document}\n")
}

fn panel(scenario: Scenario, run: &Run, scale: &Scale) -> Group {
    let at_right = |words: &str, x, y| text(words, x, y).set("text-anchor", "end");
    let peak = run.load.peak(Duration::ZERO).retries;
    let figures = format!(
        "{} pages, {} tries, at most {peak} retries at once",
        run.bill.pages, run.bill.tries
    );
    let mut panel = Group::new();
    if scenario == Scenario::BriefOutage {
        let end = scale.x(BRIEF_OUTAGE);
        panel = panel.add(band(0.0, end - LEFT, PLOT).set("opacity", 0.15));
        if end - LEFT > 150.0 {
            panel = panel.add(at_right("API down", end - 6.0, 16.0));
        }
    }
    panel
        .add(text(run.policy, LEFT, -9.0).set("font-size", 15).set("font-weight", "bold"))
        .add(at_right(&figures, RIGHT, -9.0))
        .add(at_right(&scale.tries.to_string(), LEFT - 7.0, 9.0))
        .add(at_right("0", LEFT - 7.0, PLOT))
        .add(area(run, scale, |level| level.tries).set("fill", FIRST_TRIES))
        .add(area(run, scale, |level| level.retries).set("fill", RETRIES))
        .add(band(PLOT, RIGHT - LEFT, 1.0))
}

fn area(run: &Run, scale: &Scale, height: fn(Level) -> u32) -> Path {
    let (mut outline, mut last, mut right) = (Data::new().move_to((LEFT, PLOT)), 0, LEFT);
    for (start, end, level) in run.load.steps() {
        if height(level) != last {
            last = height(level);
            outline = outline.horizontal_line_to(scale.x(start)).vertical_line_to(scale.y(last));
        }
        right = scale.x(end);
    }
    Path::new().set("d", outline.horizontal_line_to(right).vertical_line_to(PLOT).close())
}

fn text(words: &str, x: f64, y: f64) -> Text {
    Text::new(words).set("x", x).set("y", y)
}

fn band(y: f64, width: f64, height: f64) -> Rectangle {
    Rectangle::new().set("x", LEFT).set("y", y).set("width", width).set("height", height)
}

/// The far ends of the two axes.
struct Scale {
    time: Duration,
    tries: u32,
}

impl Scale {
    fn of(runs: &[Run]) -> Self {
        let steps = || runs.iter().flat_map(|run| run.load.steps());
        Self {
            time: steps().map(|(_, end, _)| end).fold(Duration::from_secs(1), Duration::max),
            tries: steps().map(|(.., level)| level.tries).fold(1, u32::max),
        }
    }

    fn x(&self, at: Duration) -> f64 {
        tenths(LEFT + (RIGHT - LEFT) * at.div_duration_f64(self.time).min(1.0))
    }

    fn y(&self, tries: u32) -> f64 {
        tenths(PLOT * (1.0 - f64::from(tries) / f64::from(self.tries)))
    }

    /// About ten round moments at most.
    fn ticks(&self) -> impl Iterator<Item = Duration> {
        const ROUND_SECONDS: [u64; 11] = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600];
        let (end, least) = (self.time.as_secs(), self.time.as_secs().div_ceil(10));
        let round = ROUND_SECONDS.into_iter().find(|&gap| gap >= least);
        let gap = round.unwrap_or(least.next_multiple_of(3600));
        (0..=end / gap).map(move |n| Duration::from_secs(n * gap))
    }
}

fn tenths(pixels: f64) -> f64 {
    (pixels * 10.0).round() / 10.0
}
