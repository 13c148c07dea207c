//! Writes a rollout's verdict to the file, so that a machine with no state serves the same version.

use std::path::Path;
use std::time::Duration;

use miette::{Result, WrapErr, miette};
use tokio::time::{Instant, sleep};

use super::edit::Edit;
use super::place::Place;
use crate::rollout::{Phase, Status, Verb};

/// How long the proxy may take to read the file again.
const RELOAD_TAKES: Duration = Duration::from_secs(6);

/// Makes the route declare the version that serves. The rollout stays, since the bake and `undo` need
/// it. Returns false if the file declares another release, or this one has no verdict.
pub(super) fn record(edit: &mut Edit, status: &Status) -> Result<bool> {
    let Status { name, id, baseline, canary, .. } = status;
    let route = edit.declared()?;
    let Some(release) = route.release.as_ref().filter(|release| release.id == *id) else {
        return Ok(false);
    };
    let (serving, rolled_back) = match status.phase {
        Phase::Promoted => (canary, None),
        Phase::RolledBack => (baseline, Some(id.into())),
        _ => return Ok(false),
    };
    let from = &*release.from;
    let replaced =
        if from == serving { Some(()) } else { edit.replace_variant(&route, from, serving) };
    replaced.and_then(|()| edit.set_rollout("rolled_back", rolled_back)).ok_or_else(|| {
        miette!("cannot make {name} declare `{serving}`: replace `{from}` with it by hand")
    })?;
    Ok(true)
}

/// Commits the verdict, and returns a sentence that says so, unless there was nothing to commit.
/// `status` becomes the proxy's after it has read the file.
pub(super) async fn verdict(
    path: &Path,
    place: &mut Place,
    status: &mut Status,
) -> Result<Option<String>> {
    let unrecorded =
        || format!("{} was {}, and the file does not say so", status.id, status.phase.in_words());
    let mut edit = Edit::open(path, &status.name).wrap_err_with(unrecorded)?;
    let declared = |edit: &Edit| edit.declared().ok()?.release.map(|release| release.from);
    let before = declared(&edit);
    if !record(&mut edit, status).wrap_err_with(unrecorded)? {
        return Ok(None);
    }
    // Where the two are one, the proxy no longer knows which backend `undo` would need.
    if status.phase == Phase::Promoted && status.baseline != status.canary {
        edit.remove_unused_backends(&[&status.baseline]);
    }
    edit.save().wrap_err_with(unrecorded)?;

    let (after, deadline) = (declared(&edit), Instant::now() + RELOAD_TAKES);
    let (run, advice) = (status.run, status.advice.clone());
    // The proxy's advice is to make this very edit, until it has seen it.
    while after != before && status.advice == advice && Instant::now() < deadline {
        sleep(place.poll()).await;
        if let Ok(Some(now)) = place.find(&status.name).await
            && (now.run, now.phase) == (run, status.phase)
        {
            *status = now;
        }
    }
    Ok(after.map(|serving| {
        format!("Committed to {}: {} serves `{serving}`.", path.display(), status.name)
    }))
}

/// Keeps the file true after an order that reverses what `rollout start` has committed to it. No
/// other file is written, since it may be under version control.
pub(super) async fn order(
    place: &mut Place,
    verb: Verb,
    status: &mut Status,
) -> Result<Option<String>> {
    let path =
        place.file().filter(|_| matches!(verb, Verb::Undo | Verb::Retry)).map(Path::to_owned);
    let Some(path) = path else { return Ok(None) };
    let mut edit = Edit::open(&path, &status.name)?;
    if verb == Verb::Undo {
        let is_ours = edit.is_added(&status.canary) || edit.is_added(&status.baseline);
        return if is_ours { verdict(&path, place, status).await } else { Ok(None) };
    }
    if edit.declared()?.release.is_some_and(|it| it.settings.marks_as_rolled_back(&status.id)) {
        edit.set_rollout("rolled_back", None);
        edit.save()
            .wrap_err("the rollout has started again, and `rolled_back` is still in the file")?;
    }
    Ok(None)
}
