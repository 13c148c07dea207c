//! Which requests are not judged.

use http::Method;

use crate::model::Rollout;
use crate::split::RequestView;
use crate::split::robots::is_health_check;

/// Whether a rollout with these settings leaves the request out of its counts.
pub(crate) fn is_ignored(
    settings: &Rollout,
    method: &Method,
    path: &str,
    request: &RequestView,
) -> bool {
    settings.ignore.as_ref().is_some_and(|all| request.is_among(all, method, path))
        || settings.ignores_health_checks() && is_health_check(method, path, request)
}
