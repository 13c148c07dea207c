//! Asks webhooks and Prometheus about a rollout.

use http::StatusCode;
use serde::{Deserialize, Serialize};

use super::Store;
use crate::model::{Access, Check, Credentials, Moment, Name, Otherwise, Target};
use crate::rollout::words::printable;
use crate::rollout::{Question, Status, Verdict};
use crate::upstream::call::Call;

#[derive(Serialize)]
struct Notice<'a> {
    moment: &'static str,
    rollout: &'a Status,
}

/// The answer to an instant query.
#[derive(Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
enum Reply {
    Success { data: Data },
    Error { error: String },
}

#[derive(Deserialize)]
#[serde(tag = "resultType", content = "result", rename_all = "lowercase")]
enum Data {
    Scalar(Point),
    Vector(Vec<Instant>),
    Matrix(Vec<Range>),
}

#[derive(Deserialize)]
struct Instant {
    value: Point,
}

#[derive(Deserialize)]
struct Range {
    values: Vec<Point>,
}

/// A time, and a number as text.
type Point = (serde::de::IgnoredAny, String);

/// Puts a question to its server.
pub(super) async fn ask(
    store: &impl Store,
    rollout: Name,
    question: Question,
    status: Status,
) -> Verdict {
    let (target, otherwise) = match &question {
        Question::Webhook(hook, _) => (hook.target(), hook.otherwise),
        Question::Check(check) => (check.target(), Otherwise::Hold),
    };
    let answer = async {
        let addresses = store.addresses(&rollout, target).await?;
        let access = access(store, &rollout, target.credentials).await?;
        let mut headers = target.headers.clone();
        headers.extend(access.headers.clone());
        let (Target { url, timeout, .. }, ca) = (target, access.ca.as_deref());
        let call = Call { url, addresses: &addresses, timeout, headers, ca };
        let answer = match &question {
            Question::Webhook(_, moment) => webhook(&call, *moment, &status).await,
            Question::Check(it) => check(&call, it, &status).await,
        };
        answer.map_err(|cause| printable(&cause))
    };
    answer.await.unwrap_or_else(match otherwise {
        Otherwise::Hold => Verdict::Hold,
        Otherwise::Fail => Verdict::Fail,
    })
}

/// A Secret is read for each call, so a rotation needs no restart, and no replica keeps it.
async fn access(
    store: &impl Store,
    rollout: &Name,
    credentials: &Credentials,
) -> Result<Access, String> {
    let Some(name) = &credentials.secret else {
        return Ok(credentials.loaded.clone().unwrap_or_default());
    };
    let access = store.secret(rollout, name).await.and_then(|fields| Access::new(&fields));
    let access = access.and_then(|access| match access == Access::default() {
        true => Err("it has no `token`, `username`, `ca.crt` or `header.NAME`".to_owned()),
        false => Ok(access),
    });
    access.map_err(|why| printable(&format!("the Secret {name:?} cannot be used: {why}")))
}

async fn webhook(call: &Call<'_>, moment: Moment, status: &Status) -> Result<Verdict, String> {
    let json = serde_json::to_vec(&Notice { moment: moment.word(), rollout: status });
    match call.post_json(json.map_err(|error| error.to_string())?).await? {
        code @ StatusCode::ACCEPTED => Ok(Verdict::Hold(answered(code))),
        code if code.is_success() => Ok(Verdict::Pass),
        code => Err(answered(code)),
    }
}

async fn check(call: &Call<'_>, check: &Check, status: &Status) -> Result<Verdict, String> {
    let (code, body) = call.get(&query_target(check, status)).await?;
    // A server's error may repeat a credential in any form, so it is quoted only if none was sent.
    let may_quote = call.headers.is_empty();
    Ok(weigh(&values(code, &body, may_quote)?, check.min, check.max))
}

fn query_target(check: &Check, status: &Status) -> String {
    // Names hold no quote, brace or backslash, so none can end a string in the query.
    let query = (check.query.replace("{{canary}}", &status.canary))
        .replace("{{baseline}}", &status.baseline)
        .replace("{{rollout}}", &status.name);
    let own = &check.url.target;
    let mut parameters = form_urlencoded::Serializer::new(own.query().unwrap_or("").to_owned());
    parameters.append_pair("query", &query);
    format!("{}/api/v1/query?{}", own.path().trim_end_matches('/'), parameters.finish())
}

fn values(code: StatusCode, body: &[u8], may_quote: bool) -> Result<Vec<f64>, String> {
    let unexpected = || "its answer is not Prometheus' list of numbers".to_owned();
    let points = match serde_json::from_slice(body) {
        Ok(Reply::Error { error }) if may_quote => {
            return Err(format!("{}: {error}", answered(code)));
        }
        _ if !code.is_success() => return Err(answered(code)),
        Ok(Reply::Success { data }) => match data {
            Data::Scalar(point) => vec![point],
            Data::Vector(series) => series.into_iter().map(|each| each.value).collect(),
            Data::Matrix(series) => series.into_iter().flat_map(|each| each.values).collect(),
        },
        _ => return Err(unexpected()),
    };
    points.iter().map(|(_, number)| number.parse().map_err(|_| unexpected())).collect()
}

fn weigh(values: &[f64], min: Option<f64>, max: Option<f64>) -> Verdict {
    for &value in values {
        match (min, max) {
            (Some(min), _) if value < min => {
                return Verdict::Fail(format!("its value {value} is under {min}"));
            }
            (_, Some(max)) if value > max => {
                return Verdict::Fail(format!("its value {value} is over {max}"));
            }
            _ => {}
        }
    }
    match values {
        [] => Verdict::Hold("it has no data".to_owned()),
        _ if values.iter().any(|value| value.is_nan()) => {
            Verdict::Hold("its value is NaN".to_owned())
        }
        _ => Verdict::Pass,
    }
}

fn answered(code: StatusCode) -> String {
    let reason = code.canonical_reason().map(|reason| format!(" {reason}")).unwrap_or_default();
    format!("it answered {}{reason}", code.as_u16())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(kind: &str, result: &str) -> String {
        let body =
            format!(r#"{{"status":"success","data":{{"result":{result},"resultType":"{kind}"}}}}"#);
        match values(StatusCode::OK, body.as_bytes(), true)
            .map(|all| weigh(&all, Some(0.5), Some(1.0)))
        {
            Ok(Verdict::Pass) => "pass".to_owned(),
            Ok(Verdict::Fail(cause)) => format!("fail: {cause}"),
            Ok(Verdict::Hold(cause)) | Err(cause) => format!("hold: {cause}"),
        }
    }

    #[test]
    fn every_value_must_be_a_number_within_the_bounds() {
        for (kind, result, expected) in [
            ("scalar", r#"[1.5,"0.5"]"#, "pass"),
            ("scalar", r#"[1,"+Inf"]"#, "fail: its value inf is over 1"),
            ("vector", "[]", "hold: it has no data"),
            ("vector", r#"[{"value":[1,"1"]},{"value":[1,"NaN"]}]"#, "hold: its value is NaN"),
            ("matrix", r#"[{"values":[[1,"NaN"],[2,"0.3"]]}]"#, "fail: its value 0.3 is under 0.5"),
            ("string", r#"[1,"1"]"#, "hold: its answer is not Prometheus' list of numbers"),
        ] {
            assert_eq!(verdict(kind, result), expected);
        }
    }

    #[test]
    fn an_error_is_quoted_briefly_and_without_control_characters() {
        let body = format!(r#"{{"status":"error","error":"bad\n\u001b{}"}}"#, "é".repeat(999));
        let cause = printable(&values(StatusCode::BAD_REQUEST, body.as_bytes(), true).unwrap_err());
        assert!(cause.starts_with("it answered 400 Bad Request: bad  é") && cause.ends_with("é…"));
    }
}
