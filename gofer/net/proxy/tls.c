#include "gofer/net/proxy/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <stdio.h>

#include "gofer/net/policy/envelope.h"
#include "platform/base/codec.h"
#include "platform/base/random.h"
#include "platform/host/io.h"

enum { EXTENSION_ENCRYPTED_HELLO = 0xfe0d, DAY_SECONDS = 86400 };
enum { AUTHORITY_DAYS = 3650, LEAF_DAYS = 30 };

static const uint8_t http_one[] = "\x08http/1.1";

static struct {
    SSL_CTX *toward_guest;
    SSL_CTX *toward_server;
    int roots;
    EVP_PKEY *authority_key;
    EVP_PKEY *leaf_key;
    X509 *authority;
} tls;

static bool extend(X509 *certificate, int kind, const char *value)
{
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, tls.authority ?: certificate, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, kind, value);
    bool added = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return added;
}

static bool describe(X509 *certificate, const char *subject, EVP_PKEY *key, int days)
{
    return certificate && X509_set_version(certificate, X509_VERSION_3) &&
           ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), random_u64() | 1) &&
           X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY_SECONDS) &&
           X509_gmtime_adj(X509_getm_notAfter(certificate), (long)days * DAY_SECONDS) &&
           X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "O", MBSTRING_ASC,
                                      (const uint8_t *)subject, -1, -1, 0) &&
           X509_set_issuer_name(certificate, X509_get_subject_name(tls.authority ?: certificate)) &&
           X509_set_pubkey(certificate, key) &&
           extend(certificate, NID_subject_key_identifier, "hash");
}

/* The secret is the number in an ECPrivateKey (RFC 5915) on P-256, whose public half follows. */
static EVP_PKEY *read_key(int secret)
{
    struct {
        uint8_t head[7], number[AUTHORITY_SECRET_BYTES], curve[12];
    } encoded = {.head = {0x30, 0x31, 0x02, 0x01, 0x01, 0x04, 0x20},
                 .curve = {0xa0, 0x0a, 0x06, 0x08, 0x2a, 0x86, 0x48, 0xce, 0x3d, 0x03, 0x01, 0x07}};
    if (host_read(secret, SPAN_OF(encoded.number), 0, 0) != sizeof(encoded.number))
        return NULL;
    return d2i_PrivateKey(EVP_PKEY_EC, NULL, &(const uint8_t *){BYTES_OF(encoded).data},
                          sizeof(encoded));
}

static bool make_authority(int secret, struct text *text)
{
    tls.authority_key = secret < 0 ? EVP_EC_gen("P-256") : read_key(secret);
    tls.leaf_key = EVP_EC_gen("P-256");
    tls.authority = X509_new();
    BIO *memory = BIO_new(BIO_s_mem());
    bool made =
        memory && tls.authority_key && tls.leaf_key &&
        describe(tls.authority, "runsc-c sandbox authority", tls.authority_key, AUTHORITY_DAYS) &&
        extend(tls.authority, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
        extend(tls.authority, NID_key_usage, "critical,keyCertSign,cRLSign") &&
        X509_sign(tls.authority, tls.authority_key, EVP_sha256()) &&
        PEM_write_bio_X509(memory, tls.authority);
    char *data = NULL;
    long length = made ? BIO_get_mem_data(memory, &data) : 0;
    text_append(text, bytes_make(data, length));
    BIO_free(memory);
    return made && !text->failed;
}

static bool use_certificate(SSL *guest, const struct host_name *name)
{
    char alternative[sizeof("DNS:") + HOST_NAME_BYTES];
    (void)snprintf(alternative, sizeof(alternative), "DNS:%s", name->text);
    X509 *leaf = X509_new();
    bool used = describe(leaf, "runsc-c proxy", tls.leaf_key, LEAF_DAYS) &&
                extend(leaf, NID_subject_alt_name, alternative) &&
                extend(leaf, NID_authority_key_identifier, "keyid") &&
                extend(leaf, NID_key_usage, "critical,digitalSignature") &&
                extend(leaf, NID_ext_key_usage, "serverAuth") &&
                X509_sign(leaf, tls.authority_key, EVP_sha256()) &&
                SSL_use_cert_and_key(guest, leaf, tls.leaf_key, NULL, 1);
    X509_free(leaf);
    return used;
}

static void read_server_name(struct bytes extension, struct host_name *name)
{
    struct reader reader = reader_make(extension);
    size_t list_length = ntohs(read_u16(&reader));
    bool is_one_host =
        list_length == reader.rest.length && read_u8(&reader) == TLSEXT_NAMETYPE_host_name;
    struct bytes text = read_bytes(&reader, ntohs(read_u16(&reader)));
    if (is_one_host && reader_finished(&reader))
        host_name_parse(text, name);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the library's type for a callback */
static int hear_hello(SSL *guest, int *alert, void *argument)
{
    (void)alert;
    (void)argument;
    struct hello *hello = SSL_get_app_data(guest);
    if (hello->is_accepted)
        return SSL_CLIENT_HELLO_SUCCESS;
    struct bytes extension;
    if (SSL_client_hello_get0_ext(guest, TLSEXT_TYPE_server_name, &extension.data,
                                  &extension.length))
        read_server_name(extension, &hello->name);
    hello->is_encrypted = SSL_client_hello_get0_ext(guest, EXTENSION_ENCRYPTED_HELLO,
                                                    &extension.data, &extension.length);
    hello->is_complete = true;
    return SSL_CLIENT_HELLO_RETRY;
}

static int choose_protocol(SSL *guest, const uint8_t **chosen, uint8_t *length,
                           const uint8_t *offered, unsigned offered_length, void *argument)
{
    (void)guest;
    (void)argument;
    int result = SSL_select_next_proto((uint8_t **)chosen, length, http_one, sizeof(http_one) - 1,
                                       offered, offered_length);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static SSL_CTX *make_context(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);
    if (!context)
        return NULL;
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    return context;
}

bool tls_init(int roots, int secret, struct text *authority_certificate)
{
    tls.roots = roots;
    if (!OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, NULL))
        return false;
    tls.toward_guest = make_context(TLS_server_method());
    if (!tls.toward_guest)
        return false;
    SSL_CTX_set_client_hello_cb(tls.toward_guest, hear_hello, NULL);
    SSL_CTX_set_alpn_select_cb(tls.toward_guest, choose_protocol, NULL);
    /* The library shows only the extensions that it knows. */
    SSL_CTX_add_custom_ext(tls.toward_guest, EXTENSION_ENCRYPTED_HELLO, SSL_EXT_CLIENT_HELLO, NULL,
                           NULL, NULL, NULL, NULL);
    return roots < 0 || make_authority(secret, authority_certificate);
}

SSL *tls_await_hello(int fd, struct hello *hello)
{
    SSL *guest = SSL_new(tls.toward_guest);
    if (!guest)
        return NULL;
    SSL_set_bio(guest, BIO_new(BIO_s_mem()), BIO_new_socket(fd, BIO_NOCLOSE));
    SSL_set_app_data(guest, hello);
    SSL_set_accept_state(guest);
    return guest;
}

bool tls_read_hello(SSL *guest, struct bytes more)
{
    ERR_clear_error();
    BIO_write(SSL_get_rbio(guest), more.data, (int)more.length);
    int error = SSL_get_error(guest, SSL_do_handshake(guest));
    return error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_CLIENT_HELLO_CB;
}

bool tls_accept(SSL *guest, int fd)
{
    struct hello *hello = SSL_get_app_data(guest);
    hello->is_accepted = true;
    SSL_set0_rbio(guest, BIO_new_socket(fd, BIO_NOCLOSE));
    return use_certificate(guest, &hello->name);
}

/* This takes a while, so it waits for the first connection that needs it. */
static void load_roots(X509_STORE *store)
{
    BIO *memory = BIO_new(BIO_s_mem());
    uint8_t chunk[4096];
    int64_t length = 0;
    for (int64_t offset = 0; (length = host_read(tls.roots, SPAN_OF(chunk), offset, 0)) > 0;
         offset += length)
        BIO_write(memory, chunk, (int)length);
    for (X509 *root; memory && (root = PEM_read_bio_X509_AUX(memory, NULL, NULL, ""));
         X509_free(root))
        X509_STORE_add_cert(store, root);
    BIO_free(memory);
}

SSL *tls_connect(int fd, const struct host_name *name)
{
    if (!tls.toward_server && tls.authority) {
        tls.toward_server = make_context(TLS_client_method());
        if (tls.toward_server)
            load_roots(SSL_CTX_get_cert_store(tls.toward_server));
    }
    SSL *server = SSL_new(tls.toward_server);
    if (!server || !SSL_set_fd(server, fd) || !SSL_set1_host(server, name->text) ||
        !SSL_set_tlsext_host_name(server, name->text)) {
        SSL_free(server);
        return NULL;
    }
    SSL_set_verify(server, SSL_VERIFY_PEER, NULL);
    SSL_set_connect_state(server);
    return server;
}
