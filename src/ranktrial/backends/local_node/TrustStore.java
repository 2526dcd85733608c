import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;

/** Writes a bundle of certificates as a trust store, since Java reads no PEM: java TrustStore.java BUNDLE STORE. */
public class TrustStore {
    public static void main(String[] paths) throws Exception {
        // A PKCS12 store shows its certificates only to whoever gives its password.
        var store = KeyStore.getInstance("JKS");
        store.load(null, null);
        try (var bundle = new FileInputStream(paths[0]); var file = new FileOutputStream(paths[1])) {
            for (var certificate : CertificateFactory.getInstance("X.509").generateCertificates(bundle)) {
                store.setCertificateEntry("authority-" + store.size(), certificate);
            }
            store.store(file, new char[0]);
        }
    }
}
