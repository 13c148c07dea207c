//! Many kinds of release, good and bad, at four rates of traffic and with no settings.
//!
//! With `--nocapture` this prints the tables of `docs/judge.md`.

mod kinds;
mod shop;

use std::{env, thread};

use self::kinds::{BAD, GOOD, Kind};
use self::shop::{Course, Ending};
use crate::rollout::Stage;

/// Requests a second, and how many runs an ordinary test makes at that rate.
const RATES: [(f64, u64); 4] = [(0.3, 6), (3.0, 4), (30.0, 2), (300.0, 1)];
const ON_TIME: f64 = 240.0;

/// The endings of one kind, at each of [`RATES`].
fn endings(kind: &Kind, course: Course) -> [Vec<Ending>; 4] {
    let asked = env::var("SIMULATED_RUNS").ok().map(|runs| runs.parse().unwrap());
    RATES.map(|(rate, runs)| {
        let runs = match (course, asked) {
            (Course::ToVerdict, _) => asked.unwrap_or(runs),
            // A bake is long, so it gets a fifth of the runs, and ordinarily none at the highest rate.
            (_, Some(asked)) => u64::div_ceil(asked, 5),
            (_, None) => u64::from(rate < 300.0),
        };
        let seeds = |first| (first..runs).step_by(2);
        let half =
            |first| Vec::from_iter(seeds(first).map(|seed| shop::run(kind, course, rate, seed)));
        thread::scope(|scope| {
            let odd = scope.spawn(|| half(1));
            half(0).into_iter().chain(odd.join().unwrap()).collect()
        })
    })
}

fn percent<'a>(endings: impl IntoIterator<Item = &'a Ending>, counts: fn(&Ending) -> bool) -> f64 {
    let endings = Vec::from_iter(endings);
    100.0 * endings.iter().filter(|it| counts(it)).count() as f64 / endings.len() as f64
}

fn median(endings: &[Ending], figure: fn(&Ending) -> f64) -> f64 {
    let mut figures = Vec::from_iter(endings.iter().map(figure));
    figures.sort_by(f64::total_cmp);
    figures.get(figures.len() / 2).copied().unwrap_or(f64::NAN)
}

fn is_rolled_back(ending: &Ending) -> bool {
    matches!(ending.stage, Stage::RolledBack(_))
}

fn is_on_time(ending: &Ending) -> bool {
    ending.stage == Stage::Promoted && ending.seconds <= ON_TIME
}

fn table<'a>(
    kinds: impl IntoIterator<Item = &'a Kind>,
    course: Course,
    cell: fn(&[Ending]) -> String,
) -> Vec<[Vec<Ending>; 4]> {
    let rates = RATES.map(|(rate, _)| format!("{rate}/s"));
    println!("\n| Release | {} |\n|---|---|---|---|---|", rates.join(" | "));
    let row = |kind: &Kind| {
        let endings = endings(kind, course);
        println!("| {} | {} |", kind.name, endings.each_ref().map(|it| cell(it)).join(" | "));
        endings
    };
    kinds.into_iter().map(row).collect()
}

#[test]
fn good_releases_are_promoted_on_time() {
    let all = table(&GOOD, Course::ToVerdict, |it| {
        let (on_time, wrong) = (percent(it, is_on_time), percent(it, is_rolled_back));
        format!("{on_time:.1}%, {wrong:.1}%, {:.0} s", median(it, |it| it.seconds))
    });
    let all = || all.iter().flatten().flatten();
    let (on_time, wrong) = (percent(all(), is_on_time), percent(all(), is_rolled_back));
    println!(
        "\nOf {} runs, {on_time:.2}% were promoted on time and {wrong:.2}% rolled back.",
        all().count()
    );
    assert!(on_time >= 98.0 && wrong <= 1.0);
}

fn rollbacks(endings: &[Ending]) -> String {
    let caught = Vec::from_iter(endings.iter().copied().filter(is_rolled_back));
    let (seconds, hurt) =
        (median(&caught, |it| it.seconds), median(&caught, |it| it.users_hurt as f64));
    match percent(endings, is_rolled_back) {
        0.0 => "0%".to_owned(),
        right => format!("{right:.0}%, {seconds:.0} s, {hurt}"),
    }
}

#[test]
fn the_bake_leaves_good_releases_alone() {
    let all = GOOD.iter().flat_map(|kind| endings(kind, Course::ThroughBake)).flatten();
    let promoted = Vec::from_iter(all.filter(|it| it.was_promoted));
    let (undone, compared) =
        (percent(&promoted, is_rolled_back), percent(&promoted, |it| it.was_compared));
    println!(
        "\nOf {} bakes, {undone:.2}% were undone, and {compared:.2}% had a comparison.",
        promoted.len()
    );
    assert!(undone <= 0.5 && compared <= 10.0);
}

#[test]
fn the_bake_undoes_releases_that_break() {
    let kinds = Vec::from_iter(BAD.iter().filter(|kind| kind.is_tried_in_bake));
    for (kind, [_, _, busy, _]) in
        kinds.iter().zip(table(kinds.clone(), Course::ChangingInBake, rollbacks))
    {
        assert!(kind.touches < 0.01 || percent(&busy, is_rolled_back) >= 95.0, "{}", kind.name);
    }
}

#[test]
fn bad_releases_are_rolled_back() {
    let all = table(&BAD, Course::ToVerdict, rollbacks);
    for (kind, [quiet, _, busy @ ..]) in BAD.iter().zip(&all) {
        let must_be_caught =
            busy.iter().filter(|_| kind.touches >= 0.01).chain(kind.fails_all.then_some(quiet));
        for endings in must_be_caught {
            assert!(percent(endings, is_rolled_back) >= 95.0, "{}", kind.name);
        }
    }
}
