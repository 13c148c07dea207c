//! Who vouches for clients.

use std::collections::HashSet;

use rustls::CertificateError;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, TrustAnchor, UnixTime};
use webpki::{
    CertRevocationList, EndEntityCert, Error, ExpirationPolicy, KeyUsage, OwnedCertRevocationList,
    RevocationOptionsBuilder, VerifiedPath, anchor_from_trusted_cert,
};

use super::der::Fields;
use super::identity;
use super::openssl::{check_dates, is_signed_by};

const EXPIRED: &str = "certificate has expired";
const NOT_YET_VALID: &str = "certificate is not yet valid";

#[derive(Debug, Default)]
pub(crate) struct Authority {
    roots: Vec<TrustAnchor<'static>>,
    /// The roots that may issue any name, as certificates.
    unconstrained: Vec<CertificateDer<'static>>,
    /// CAs whose issuer is here too. Taken for roots, they could neither expire nor be revoked.
    intermediates: Vec<CertificateDer<'static>>,
    /// Self-signed, and no CAs. Taken for roots, they could issue any name.
    clients: Vec<CertificateDer<'static>>,
    /// If there is any, each CA of a chain needs a current one.
    revocations: Vec<CertRevocationList<'static>>,
}

impl Authority {
    /// From certificates, and any revocation lists among them.
    pub(crate) fn new(pem: &[u8]) -> Result<Self, String> {
        let certificates = identity::certificates(pem)?;
        let fields: Option<Vec<_>> = certificates.iter().map(|it| Fields::of(it)).collect();
        let fields = fields.ok_or("this is not a usable CA certificate: it is not X.509")?;
        let cas: HashSet<_> =
            fields.iter().filter(|it| it.is_ca()).map(|it| it.subject.content).collect();
        let mut authority = Self { revocations: revocations(pem)?, ..Self::default() };
        for (certificate, fields) in certificates.iter().zip(&fields) {
            let anchor = anchor_from_trusted_cert(certificate)
                .map_err(|error| format!("this is not a usable CA certificate: {error}"))?;
            match (fields.is_ca(), fields.is_self_issued()) {
                (true, false) if cas.contains(fields.issuer.content) => {
                    authority.intermediates.push(certificate.clone())
                }
                (true, _) => {
                    let is_unconstrained = anchor.name_constraints.is_none();
                    authority.unconstrained.extend(is_unconstrained.then(|| certificate.clone()));
                    authority.roots.push(anchor.to_owned());
                }
                (false, true) => authority.clients.push(certificate.clone()),
                (false, false) => {}
            }
        }
        if authority.roots.is_empty() && authority.clients.is_empty() {
            return Err("no CA certificate found: give that of the clients' issuer".to_owned());
        }
        Ok(authority)
    }

    /// `chain` starts with the client's own. An error is a few words of ASCII, fit for a header.
    pub(crate) fn verify(
        &self,
        chain: &[CertificateDer<'static>],
        intermediates: Option<u8>,
    ) -> Result<(), String> {
        let (leaf, sent) = chain.split_first().ok_or("no certificate")?;
        if !self.knows_without_webpki(leaf) {
            return self.find_path(leaf, sent, intermediates).map_err(|it| explain(&it).to_owned());
        }
        check_dates(leaf).map_err(|error| match error {
            CertificateError::Expired => EXPIRED.to_owned(),
            _ => NOT_YET_VALID.to_owned(),
        })
    }

    /// Whether it is a root itself, or is of version 1 and signed by a root. Only webpki reads
    /// revocation lists, so with any of those neither passes.
    fn knows_without_webpki(&self, leaf: &CertificateDer) -> bool {
        let is_version_1 = Fields::of(leaf).is_some_and(|fields| fields.is_version_1);
        let vouches =
            |root: &CertificateDer| root == leaf || is_version_1 && is_signed_by(leaf, root);
        self.revocations.is_empty() && self.unconstrained.iter().any(vouches)
    }

    fn find_path(
        &self,
        leaf: &CertificateDer<'static>,
        sent: &[CertificateDer<'static>],
        most: Option<u8>,
    ) -> Result<(), Error> {
        let own;
        let (roots, lists) = if self.clients.contains(leaf) {
            own = [anchor_from_trusted_cert(leaf)?];
            (&own[..], Vec::new())
        } else {
            (&self.roots[..], self.revocations.iter().collect())
        };
        let revocation = RevocationOptionsBuilder::new(&lists).ok();
        let known = self.intermediates.iter().chain(sent);
        let known: Vec<_> = known.map(|it| CertificateDer::from(&it[..])).collect();
        let is_short = |path: &VerifiedPath| match most {
            Some(most) if path.intermediate_certificates().count() > most.into() => {
                Err(Error::MaximumPathDepthExceeded)
            }
            _ => Ok(()),
        };
        EndEntityCert::try_from(leaf)?
            .verify_for_usage(
                super::provider().signature_verification_algorithms.all,
                roots,
                &known,
                UnixTime::now(),
                KeyUsage::client_auth(),
                revocation.map(|it| it.with_expiration_policy(ExpirationPolicy::Enforce).build()),
                Some(&is_short),
            )
            .map(drop)
    }
}

fn revocations(pem: &[u8]) -> Result<Vec<CertRevocationList<'static>>, String> {
    CertificateRevocationListDer::pem_slice_iter(identity::without_bom(pem))
        .map(|list| {
            let list =
                list.map_err(|error| format!("the revocation list is not valid PEM: {error}"))?;
            let list = OwnedCertRevocationList::from_der(&list);
            Ok(list
                .map_err(|error| format!("the revocation list is not usable X.509 v2: {error}"))?
                .into())
        })
        .collect()
}

fn explain(error: &Error) -> &'static str {
    match error {
        Error::UnknownIssuer => "unknown issuer",
        Error::CertExpired { .. } => EXPIRED,
        Error::CertNotValidYet { .. } => NOT_YET_VALID,
        Error::CertRevoked => "certificate revoked",
        Error::CrlExpired { .. } => "revocation list has expired",
        Error::UnknownRevocationStatus => "an issuer has no revocation list",
        Error::MaximumPathDepthExceeded => "certificate chain too long",
        Error::RequiredEkuNotFoundContext(_) => "certificate is not for clients",
        Error::CaUsedAsEndEntity => "certificate is a CA's",
        Error::UnsupportedCertVersion => "certificate is not X.509 v3",
        Error::InvalidSignatureForPublicKey => "bad signature",
        _ => "invalid certificate",
    }
}
