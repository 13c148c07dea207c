//! Fits the status that is wanted into the one that an object shows. There is no I/O here.

use serde_json::{Map, Value};

const TIME: &str = "lastTransitionTime";
/// The lists that controllers share: each one's name, the field that tells its entries apart, and
/// the most entries that the API server takes.
const SHARED: [(&str, &str, usize); 2] =
    [("parents", "parentRef", 32), ("ancestors", "ancestorRef", 16)];

/// A merge patch of the status. `None`: it would change nothing.
pub(super) fn patch(
    shown: &Value,
    mut wanted: Value,
    controller: &str,
    now: &str,
) -> Option<Value> {
    stamp(&mut wanted, shown, now);
    for listener in list_mut(&mut wanted, "listeners").into_iter().flatten() {
        let before = list(shown, "listeners").iter().find(|it| it["name"] == listener["name"]);
        stamp(listener, before.unwrap_or(&Value::Null), now);
    }
    for (name, reference, most) in SHARED {
        if let Some(entries) = list_mut(&mut wanted, name) {
            let shown = list(shown, name);
            let others = shown.iter().filter(|it| it["controllerName"] != controller).count();
            entries.truncate(most.saturating_sub(others));
            *entries = among_others(std::mem::take(entries), shown, reference, controller, now);
            return (entries != shown).then_some(wanted);
        }
    }
    if wanted == *shown {
        return None;
    }
    let fields = wanted.as_object_mut()?;
    for name in shown.as_object().into_iter().flat_map(Map::keys) {
        fields.entry(name).or_insert(Value::Null);
    }
    Some(wanted)
}

/// Merges our entries with other controllers', which keep their places lest two reorder for ever.
fn among_others(
    mut ours: Vec<Value>,
    shown: &[Value],
    reference: &str,
    controller: &str,
    now: &str,
) -> Vec<Value> {
    let is_ours = |entry: &Value| entry["controllerName"] == controller;
    for entry in &mut ours {
        let before = shown.iter().find(|it| is_ours(it) && it[reference] == entry[reference]);
        stamp(entry, before.unwrap_or(&Value::Null), now);
    }
    let mut ours = ours.into_iter();
    let replace = |entry: &Value| if is_ours(entry) { ours.next() } else { Some(entry.clone()) };
    let mut all: Vec<_> = shown.iter().filter_map(replace).collect();
    all.extend(ours);
    all
}

/// Gives each of the conditions of `holder` its time, and keeps those that others have added.
fn stamp(holder: &mut Value, before: &Value, now: &str) {
    let Some(conditions) = list_mut(holder, "conditions") else { return };
    let before = list(before, "conditions");
    for condition in conditions.iter_mut() {
        let is_same = |it: &&Value| ["type", "status"].iter().all(|key| it[key] == condition[key]);
        let time = before.iter().find(is_same).and_then(|it| it.get(TIME)).cloned();
        if let Some(fields) = condition.as_object_mut() {
            fields.insert(TIME.to_owned(), time.unwrap_or_else(|| now.into()));
        }
    }
    // Only a third party's condition types have a domain.
    let is_foreign = |it: &&Value| it["type"].as_str().is_some_and(|name| name.contains('/'));
    conditions.extend(before.iter().filter(is_foreign).cloned());
}

fn list<'a>(holder: &'a Value, name: &str) -> &'a [Value] {
    holder[name].as_array().map_or(&[], Vec::as_slice)
}

fn list_mut<'a>(holder: &'a mut Value, name: &str) -> Option<&'a mut Vec<Value>> {
    holder.get_mut(name)?.as_array_mut()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::k8s::objects::gateway::CONTROLLER;

    #[test]
    fn others_parents_stay_and_a_time_changes_only_with_its_status() {
        let ours = |resolved| {
            let conditions = json!([
                { "type": "Accepted", "status": "True" },
                { "type": "ResolvedRefs", "status": resolved },
            ]);
            let parent = json!({ "controllerName": CONTROLLER, "conditions": conditions });
            json!({ "parents": [parent] })
        };
        let foreign = json!({ "parents": [{ "controllerName": "example.com/other" }] });
        let first = patch(&foreign, ours("False"), CONTROLLER, "then").unwrap();
        assert_eq!(patch(&first, ours("False"), CONTROLLER, "now"), None);
        let second = patch(&first, ours("True"), CONTROLLER, "now").unwrap();
        let times = list(&second["parents"][1], "conditions").iter().map(|it| &it[TIME]);
        assert_eq!(times.collect::<Vec<_>>(), ["then", "now"]);
        assert_eq!(patch(&second, json!({ "parents": [] }), CONTROLLER, "now"), Some(foreign));
    }

    #[test]
    fn a_policy_gets_no_more_ancestors_than_fit_beside_the_others() {
        let entries = |controller, count| {
            let entry = json!({ "controllerName": controller });
            json!({ "ancestors": vec![entry; count] })
        };
        let shown = entries("example.com/other", 15);
        let full = patch(&shown, entries(CONTROLLER, 3), CONTROLLER, "now").unwrap();
        assert_eq!(list(&full, "ancestors").len(), 16);
        assert_eq!(list(&full, "ancestors")[..15], *list(&shown, "ancestors"));
        assert_eq!(patch(&full, entries(CONTROLLER, 3), CONTROLLER, "now"), None);
    }

    #[test]
    fn a_field_that_is_no_longer_wanted_is_removed() {
        let shown = json!({ "addresses": [{ "value": "192.0.2.1" }], "listeners": [] });
        let removal = json!({ "addresses": null, "listeners": [] });
        assert_eq!(patch(&shown, json!({ "listeners": [] }), CONTROLLER, "now"), Some(removal));
    }
}
