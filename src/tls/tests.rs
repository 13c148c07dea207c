use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyIdMethod, KeyPair, RevokedCertParams, date_time_ymd,
};
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::CertifiedKey;
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, HandshakeKind, SupportedProtocolVersion};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio_rustls::{LazyConfigAcceptor, TlsConnector};

use super::any_chain::AnyChain;
use super::*;

/// Made by `openssl req`.
const ODD_NAME: &str = "\
-----BEGIN CERTIFICATE-----
MIICbjCCAhWgAwIBAgIUGvS1y2f+dpViO6AcaVz5Sn9RBVYwCgYIKoZIzj0EAwIw
gYwxEzARBgoJkiaJk/IsZAEZFgNvcmcxCzAJBgNVBAYTAkRFMR0wGwYDVQQKDBRN
w7xsbGVyLCBTw7ZobmUgKyBDbzEbMAgGA1UECwwBYTAPBgoJkiaJk/IsZAEBDAE3
MQ4wDAYDVQQDDAUjeDt5IDEcMBoGCSqGSIb3DQEJARYNYUBleGFtcGxlLmNvbTAe
Fw0yNjEyMjUxNjUyMTFaFw0yNjEyMjYxNjUyMTFaMIGMMRMwEQYKCZImiZPyLGQB
GRYDb3JnMQswCQYDVQQGEwJERTEdMBsGA1UECgwUTcO8bGxlciwgU8O2aG5lICsg
Q28xGzAIBgNVBAsMAWEwDwYKCZImiZPyLGQBAQwBNzEOMAwGA1UEAwwFI3g7eSAx
HDAaBgkqhkiG9w0BCQEWDWFAZXhhbXBsZS5jb20wWTATBgcqhkjOPQIBBggqhkjO
PQMBBwNCAAQf/qnTYMLzIORexUzEOhZsEcjCgIaUbQ/To2p6/YE1RruFM9XHwZiE
+JsgpfFgFPyWBZwIwzk2C7j0/QtAN5oPo1MwUTAdBgNVHQ4EFgQUK0KqZiJPGfv4
dDvDfDtXP+K2JAowHwYDVR0jBBgwFoAUK0KqZiJPGfv4dDvDfDtXP+K2JAowDwYD
VR0TAQH/BAUwAwEB/zAKBggqhkjOPQQDAgNHADBEAiB8d+hyWhe9vAMC70nOQzFR
l67wv9d3eWYWu8ee9OtyPgIgajQV00LTaWc/5pbwpIF4HYr+LqsC+t7QhhhSzFW/
sCU=
-----END CERTIFICATE-----
";

const VERSION_1: &str = "\
-----BEGIN CERTIFICATE-----
MIIBFzCBvQIUHBkvuYfBXdw6yTvShjkq6YMGaJswCgYIKoZIzj0EAwIwDjEMMAoG
A1UEAwwDb2xkMB4XDTI2MTIyNTE2NTIxMVoXDTI2MTIyNjE2NTIxMVowDjEMMAoG
A1UEAwwDb2xkMFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEH/6p02DC8yDkXsVM
xDoWbBHIwoCGlG0P06Nqev2BNUa7hTPVx8GYhPibIKXxYBT8lgWcCMM5Ngu49P0L
QDeaDzAKBggqhkjOPQQDAgNJADBGAiEArs9HyYldi0TMG9UEAQ7Qm+HzcnNjZYyz
KlhP5QsRMroCIQCcSK7q37CcfN+f3GwMAVOEKppyEjWFzu62SxvvezyvpA==
-----END CERTIFICATE-----
";

type Issued = CertifiedIssuer<'static, KeyPair>;

fn issue(name: &str, by: Option<&Issued>, edit: impl FnOnce(&mut CertificateParams)) -> Issued {
    let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    params.distinguished_name.push(DnType::CommonName, name);
    params.serial_number = Some(name.as_bytes().to_vec().into());
    edit(&mut params);
    match by {
        Some(by) => Issued::signed_by(params, key, by).unwrap(),
        None => Issued::self_signed(params, key).unwrap(),
    }
}

fn ca(name: &str, by: Option<&Issued>) -> Issued {
    issue(name, by, |params| params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained))
}

fn leaf(name: &str, by: Option<&Issued>) -> Issued {
    issue(name, by, |_| {})
}

fn revocations(by: &Issued, names: &[&str], until: i32) -> String {
    let revoked = |name: &&str| RevokedCertParams {
        serial_number: name.as_bytes().to_vec().into(),
        revocation_time: date_time_ymd(2000, 1, 1),
        reason_code: None,
        invalidity_date: None,
    };
    let list = CertificateRevocationListParams {
        this_update: date_time_ymd(2000, 1, 1),
        next_update: date_time_ymd(until, 1, 1),
        crl_number: 1.into(),
        issuing_distribution_point: None,
        revoked_certs: names.iter().map(revoked).collect(),
        key_identifier_method: KeyIdMethod::Sha256,
    };
    list.signed_by(by).unwrap().pem().unwrap()
}

fn verdict(pem: &str, chain: &[&Issued], intermediates: Option<u8>) -> String {
    let chain: Vec<_> = chain.iter().map(|it| it.der().clone()).collect();
    let verdict = Authority::new(pem.as_bytes()).unwrap().verify(&chain, intermediates);
    verdict.err().unwrap_or("ok".to_owned())
}

#[test]
fn an_authority_vouches_only_for_its_own_current_clients() {
    let root = ca("root", None);
    let of = |client: Issued| verdict(&root.pem(), &[&client], None);
    assert_eq!(of(leaf("ann", Some(&root))), "ok");
    assert_eq!(of(leaf("ann", Some(&ca("other", None)))), "unknown issuer");
    assert_eq!(of(leaf("ann", Some(&ca("root", None)))), "bad signature");
    let expired = issue("ann", Some(&root), |it| it.not_after = date_time_ymd(2001, 1, 1));
    assert_eq!(of(expired), "certificate has expired");
    let server = issue("ann", Some(&root), |it| {
        it.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth]
    });
    assert_eq!(of(server), "certificate is not for clients");
    assert_eq!(verdict(&root.pem(), &[], None), "no certificate");
}

#[test]
fn an_intermediate_counts_whoever_supplies_it() {
    let root = ca("root", None);
    let middle = ca("middle", Some(&root));
    let ann = leaf("ann", Some(&middle));
    for (pem, chain) in [(root.pem(), &[&ann, &middle][..]), (root.pem() + &middle.pem(), &[&ann])]
    {
        assert_eq!(verdict(&pem, chain, Some(1)), "ok");
        assert_eq!(verdict(&pem, chain, Some(0)), "certificate chain too long");
    }
    assert_eq!(verdict(&middle.pem(), &[&ann], Some(0)), "ok");
}

#[test]
fn revocation_lists_cover_the_whole_chain() {
    let root = ca("root", None);
    let middle = ca("middle", Some(&root));
    let ann = leaf("ann", Some(&middle));
    let with =
        |lists: &[String]| verdict(&(root.pem() + &middle.pem() + &lists.concat()), &[&ann], None);
    let list = |by, name| revocations(by, &[name], 4000);
    assert_eq!(with(&[list(&root, "bob"), list(&middle, "bob")]), "ok");
    assert_eq!(with(&[list(&root, "bob"), list(&middle, "ann")]), "certificate revoked");
    assert_eq!(with(&[list(&root, "middle"), list(&middle, "bob")]), "certificate revoked");
    assert_eq!(with(&[list(&root, "bob")]), "an issuer has no revocation list");
    assert_eq!(
        with(&[list(&root, "bob"), revocations(&middle, &[], 2001)]),
        "revocation list has expired"
    );
}

#[test]
fn a_self_signed_client_vouches_for_itself_alone() {
    let ann = leaf("ann", None);
    assert_eq!(verdict(&ann.pem(), &[&ann], None), "ok");
    assert_ne!(verdict(&ann.pem(), &[&leaf("admin", Some(&ann)), &ann], None), "ok");
    assert_eq!(verdict(&ann.pem(), &[&leaf("ann", None)], None), "unknown issuer");
}

#[test]
fn an_authority_needs_a_ca() {
    let bad_list = format!("{ODD_NAME}-----BEGIN X509 CRL-----\nAAAA\n-----END X509 CRL-----\n");
    for pem in ["", &leaf("ann", Some(&ca("root", None))).pem(), &bad_list] {
        assert!(Authority::new(pem.as_bytes()).is_err(), "{pem}");
    }
}

#[test]
fn a_client_of_version_1_passes_by_its_roots_signature_while_nothing_can_revoke_it() {
    // Made by OpenSSL 3.0 with no extensions asked for. The two CAs have the same name.
    let staff =
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/openssl/staff.crt"));
    let impostor =
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/openssl/impostor.crt"));
    let ann = include_str!(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/fixtures/openssl/ann-version-1.crt"
    ));
    let verdict = |roots: &str, client: &str| {
        let client = CertificateDer::from_pem_slice(client.as_bytes()).unwrap();
        Authority::new(roots.as_bytes()).unwrap().verify(&[client], None).err()
    };
    assert_eq!(verdict(staff, ann), None);
    assert_eq!(verdict(impostor, ann).unwrap(), "certificate is not X.509 v3");
    let with_list = staff.to_owned() + &revocations(&ca("other", None), &[], 4000);
    assert_eq!(verdict(&with_list, ann).unwrap(), "certificate is not X.509 v3");
    assert_eq!(verdict(VERSION_1, VERSION_1).unwrap(), "certificate has expired");
}

#[test]
fn a_root_may_be_its_own_client_or_backend() {
    let made = |until| {
        issue("own", None, |it| {
            (it.is_ca, it.not_after) = (IsCa::Ca(BasicConstraints::Unconstrained), until);
            it.subject_alt_names = vec![rcgen::SanType::DnsName("own.test".try_into().unwrap())];
        })
    };
    let [own, twin, old] = [4000, 4000, 2001].map(|year| made(date_time_ymd(year, 1, 1)));
    assert_eq!(verdict(&own.pem(), &[&own], None), "ok");
    assert_eq!(verdict(&own.pem(), &[&twin], None), "certificate is a CA's");
    assert_eq!(verdict(&old.pem(), &[&old], None), "certificate has expired");

    let is_taken = |root: &Issued, shown: &Issued, name: &str| {
        let mut store = rustls::RootCertStore::empty();
        store.add(root.der().clone()).unwrap();
        let roots = openssl::Roots { store: store.into(), listed: vec![root.der().clone()] };
        let (name, now) = (name.try_into().unwrap(), rustls::pki_types::UnixTime::now());
        openssl::ByRoots::new(roots).verify_server_cert(shown.der(), &[], &name, &[], now).is_ok()
    };
    assert!(is_taken(&own, &own, "own.test"));
    assert!(!is_taken(&own, &own, "other.test"));
    assert!(!is_taken(&own, &twin, "own.test") && !is_taken(&old, &old, "own.test"));
}

#[test]
fn names_read_as_openssl_writes_them() {
    let certificate = CertificateDer::from_pem_slice(ODD_NAME.as_bytes()).unwrap();
    let Described { subject, issuer, pem } = describe(&certificate).unwrap();
    let name = r"emailAddress=a@example.com,CN=\#x\;y\ ,UID=7+OU=a,O=M\C3\BCller\, S\C3\B6hne \+ Co,C=DE,DC=org";
    assert_eq!([&*subject, &issuer, &pem], [name, name, ODD_NAME]);

    let odd = issue("a\r\nb", None, |it| {
        it.distinguished_name.push(DnType::CustomDnType(vec![1, 2, 840, 9]), "x")
    });
    assert_eq!(describe(odd.der()).unwrap().subject, r"1.2.840.9=#0C0178,CN=a\0D\0Ab");
}

#[test]
fn a_damaged_certificate_is_described_in_ascii_or_not_at_all() {
    let whole = CertificateDer::from_pem_slice(ODD_NAME.as_bytes()).unwrap();
    for (at, byte) in (0..whole.len()).flat_map(|at| [0, 0x1e, 0x83, 0xff].map(|byte| (at, byte))) {
        let mut damaged = whole.to_vec();
        damaged[at] = byte;
        let subject = describe(&damaged.into()).map(|it| it.subject).unwrap_or_default();
        assert!(subject.bytes().all(|byte| (b' '..=b'~').contains(&byte)), "{subject}");
    }
}

fn key_pair(certificate: &Issued, key_of: &Issued) -> Arc<CertifiedKey> {
    let key = key_of.key().serialize_der().try_into().unwrap();
    let key = provider().key_provider.load_private_key(key).unwrap();
    Arc::new(CertifiedKey::new(vec![certificate.der().clone()], key))
}

fn server(is_mutual: bool) -> Server {
    let own = leaf("server", None);
    let own = key_pair(&own, &own);
    let clients = if is_mutual { super::ClientAuth::Asked } else { super::ClientAuth::Off };
    Server::new(move |_| Some(own.clone()), clients).unwrap()
}

fn client(
    version: &'static SupportedProtocolVersion,
    own: Option<Arc<CertifiedKey>>,
) -> Arc<ClientConfig> {
    let builder =
        ClientConfig::builder_with_provider(provider()).with_protocol_versions(&[version]);
    let mut config = builder
        .unwrap()
        .dangerous()
        .with_custom_certificate_verifier(AnyChain::new())
        .with_no_client_auth();
    if let Some(own) = own {
        config.client_auth_cert_resolver = Arc::new(rustls::sign::SingleCertAndKey::from(own));
    }
    Arc::new(config)
}

async fn accept(
    server: &Server,
    stream: DuplexStream,
) -> std::io::Result<tokio_rustls::server::TlsStream<DuplexStream>> {
    let start = LazyConfigAcceptor::new(Default::default(), stream).await?;
    let config = server.config_for(&start.client_hello());
    start.into_stream(config).await
}

/// Whether the session was resumed, and whether the server has the client's certificate.
async fn meet(client: &Arc<ClientConfig>, server: &Server) -> Option<(bool, bool)> {
    let (near, far) = tokio::io::duplex(1 << 16);
    let connect = async {
        let connector = TlsConnector::from(client.clone());
        // Reading takes in the tickets.
        connector.connect("server".try_into().unwrap(), near).await?.read_u8().await
    };
    let accept = async {
        let mut stream = accept(server, far).await.ok()?;
        stream.write_u8(0).await.ok()?;
        let session = stream.get_ref().1;
        Some((
            session.handshake_kind() == Some(HandshakeKind::Resumed),
            session.peer_certificates().is_some(),
        ))
    };
    tokio::join!(connect, accept).1
}

#[tokio::test]
async fn a_mutual_handshake_takes_no_certificate_or_any_whose_key_the_client_has() {
    let (server, ann, bob) = (server(true), leaf("ann", None), leaf("bob", None));
    for version in [&TLS12, &TLS13] {
        assert_eq!(meet(&client(version, None), &server).await, Some((false, false)));
        assert_eq!(
            meet(&client(version, Some(key_pair(&ann, &ann))), &server).await,
            Some((false, true))
        );
        assert_eq!(meet(&client(version, Some(key_pair(&ann, &bob))), &server).await, None);
    }
}

#[tokio::test]
async fn a_session_resumes_only_under_its_own_configuration() {
    let (plain, mutual, ann) = (server(false), server(true), leaf("ann", None));
    for version in [&TLS12, &TLS13] {
        let client = client(version, Some(key_pair(&ann, &ann)));
        assert_eq!(meet(&client, &plain).await, Some((false, false)));
        assert_eq!(meet(&client, &plain).await, Some((true, false)));
        assert_eq!(meet(&client, &mutual).await, Some((false, true)));
        assert_eq!(meet(&client, &mutual).await, Some((true, true)));
    }
}

#[tokio::test]
async fn only_an_unverified_client_takes_a_strangers_certificate() {
    let verified = Client::new(Some(ca("root", None).pem().as_bytes()), None, None).unwrap();
    let unverified = Client::unverified(None, None).unwrap();
    assert_eq!(meet(&verified.config(false), &server(false)).await, None);
    assert!(meet(&unverified.config(false), &server(false)).await.is_some());
    assert_ne!(verified, unverified);
}

#[tokio::test]
async fn a_client_gets_the_key_exchange_that_it_prefers_in_one_round_trip() {
    use rustls::crypto::aws_lc_rs::kx_group::{SECP256R1, SECP384R1, X25519, X25519MLKEM768};
    let server = server(false);
    for kx_groups in [
        vec![X25519, SECP256R1, SECP384R1],
        vec![SECP256R1, SECP384R1],
        vec![X25519MLKEM768, X25519, SECP384R1],
        vec![SECP384R1, X25519],
        vec![SECP384R1],
    ] {
        let preferred = kx_groups[0].name();
        let provider = CryptoProvider { kx_groups, ..CryptoProvider::clone(&provider()) };
        let client = ClientConfig::builder_with_provider(provider.into())
            .with_protocol_versions(&[&TLS13])
            .unwrap()
            .dangerous()
            .with_custom_certificate_verifier(AnyChain::new())
            .with_no_client_auth();
        let (near, far) = tokio::io::duplex(1 << 16);
        let connect = TlsConnector::from(Arc::new(client)).connect("a".try_into().unwrap(), near);
        let (stream, _) = tokio::try_join!(connect, accept(&server, far)).unwrap();
        let session = stream.get_ref().1;
        assert_eq!(session.negotiated_key_exchange_group().unwrap().name(), preferred);
        assert_eq!(session.handshake_kind(), Some(HandshakeKind::Full), "{preferred:?}");
    }
}
