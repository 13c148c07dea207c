//! What users declare, whichever source it came from.
//!
//! Values are checked as they are parsed, so a model that exists is valid. Parse errors are plain
//! sentences that say what to write instead; the source adds the place.

mod backend;
mod balancing;
mod cidr;
mod compression;
mod condition;
mod cookie;
mod detours;
mod edits;
mod error_page;
mod experiment;
mod gateway_port;
mod guards;
pub(crate) mod hop;
mod host;
mod local;
mod mirror;
mod name;
mod nginx;
mod notify;
mod object;
mod parse;
mod path;
mod pattern;
mod percent;
mod problem;
mod redirect;
mod rewrite;
mod rollout;
mod route;
#[cfg(test)]
pub(crate) mod schema;
mod service;
mod settings;
mod socket_address;
mod sticky;
mod template;
#[cfg(test)]
mod tests;
mod units;
mod url;
mod weights;

pub(crate) use backend::{Address, BackendTls, HealthCheck, ListedEndpoint, Protocol};
pub(crate) use balancing::{Affinity, Balance, Balancing, Retries, RetryOn};
pub(crate) use cidr::Cidr;
pub(crate) use compression::{Compression, Encoding};
pub(crate) use condition::{Audience, Condition, Field, Override, Test};
pub(crate) use cookie::CookieSettings;
pub(crate) use detours::{Detours, Hsts, HttpsRedirect};
pub(crate) use edits::{Editable, HeaderEdits};
pub(crate) use error_page::ErrorPages;
pub(crate) use experiment::{
    Arm, Experiment, Goal, Join, Joins, Label, Membership, Primary, WrittenExperiment,
};
pub(crate) use gateway_port::{GatewayPort, GatewayPortId, Narrowing};
pub(crate) use guards::{
    AllowedOrigin, AuthUrl, BasicAuth, ClientCertificate, ClientLimits, Cors, ForwardAuth, Guards,
    Tokens, Verify,
};
pub(crate) use host::{Host, split_port};
pub(crate) use local::is_local;
pub(crate) use mirror::Mirror;
pub(crate) use name::Name;
pub(crate) use nginx::{HostSnippet, MirrorTarget, NginxPolicy, NginxServer, snippet};
pub(crate) use notify::{ChatFormat, Notify, WrittenNotify};
pub(crate) use object::{Key, Kind, ObjectRef};
pub(crate) use parse::{OneOrMany, did_you_mean, written_as};
pub(crate) use path::{PathMatch, PathType, RoutePath, spelling};
pub(crate) use percent::{Amount, Percent};
pub(crate) use problem::{Severity, Subject};
pub(crate) use redirect::{Redirect, WrittenRedirect};
pub(crate) use rewrite::{PathEdit, Rewrite};
pub(crate) use rollout::{
    Access, Approval, Check, Credentials, Ignore, Moment, Origin, Otherwise, Release, Rollout,
    Target, Titles, Webhook,
};
pub(crate) use route::{
    Aliases, Division, Ending, Match, Policy, Route, Rule, StandIn, Treatment, Variant,
};
pub(crate) use service::{FromFile, Port, ServiceRef};
pub(crate) use settings::{
    ClientSource, ExposureLog, Limits, RouteTimeouts, Settings, Shutdown, Timeouts, Trust, Waits,
};
pub(crate) use socket_address::SocketAddress;
pub(crate) use sticky::{KeySource, Sticky};
pub(crate) use template::{Location, Piece, Template};
pub(crate) use units::{Period, Size};
pub(crate) use url::Url;
pub(crate) use weights::Weights;
