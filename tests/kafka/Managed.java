import java.util.*;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.*;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** What the managed services ask of topics and of logins, for a broker of the tests. */
public class Managed implements CreateTopicPolicy, AuthenticateCallbackHandler {
    public void validate(RequestMetadata request) {
        Map<String, String> given = request.configs();
        boolean large = Long.parseLong(given.getOrDefault("max.message.bytes", "0")) > 8 << 20;
        boolean small = Long.parseLong(given.getOrDefault("segment.bytes", "52428800")) < 50 << 20;
        boolean fixed = !Set.of("cleanup.policy", "max.message.bytes", "retention.ms").containsAll(given.keySet());
        boolean cleaner = given.containsKey("min.cleanable.dirty.ratio");
        if (request.topic().startsWith("msk") && (large || fixed)
                || request.topic().startsWith("confluent") && (large || small || cleaner)) {
            throw new PolicyViolationException("not allowed: " + given);
        }
    }

    /** A token names its user. One that AWS signed is admin's, and any other needs an extension to be. */
    public void handle(Callback[] callbacks) {
        for (Callback callback : callbacks) {
            if (callback instanceof OAuthBearerValidatorCallback asked) {
                String text = asked.tokenValue().contains(".") ? "" : new String(Base64.getUrlDecoder().decode(asked.tokenValue()));
                boolean signed = text.matches("https://kafka.eu-west-1.amazonaws.com/.*Connect.*X-Amz-Signature=.*");
                asked.token(new Token(asked.tokenValue(), signed, "admin"));
            } else if (callback instanceof OAuthBearerExtensionsValidatorCallback asked) {
                if (!((Token) asked.token()).signed() && !"lkc-1".equals(asked.inputExtensions().map().get("logicalCluster"))) {
                    asked.error("logicalCluster", "missing");
                }
            }
        }
    }

    record Token(String value, boolean signed, String principalName) implements OAuthBearerToken {
        public Set<String> scope() { return Set.of(); }
        public long lifetimeMs() { return System.currentTimeMillis() + 600_000; }
        public Long startTimeMs() { return null; }
    }

    public void configure(Map<String, ?> settings) {}
    public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> entries) {}
    public void close() {}
}
