package ranktrial;

import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.util.HexFormat;
import java.util.List;
import java.util.Objects;
import java.util.function.UnaryOperator;
import org.opensearch.OpenSearchSecurityException;
import org.opensearch.common.util.concurrent.ThreadContext;
import org.opensearch.core.common.io.stream.NamedWriteableRegistry;
import org.opensearch.core.rest.RestStatus;
import org.opensearch.plugins.ActionPlugin;
import org.opensearch.plugins.NetworkPlugin;
import org.opensearch.plugins.Plugin;
import org.opensearch.rest.BytesRestResponse;
import org.opensearch.rest.RestChannel;
import org.opensearch.rest.RestHandler;
import org.opensearch.rest.RestRequest;
import org.opensearch.transport.TransportInterceptor;
import org.opensearch.transport.TransportRequest;
import org.opensearch.transport.TransportRequestHandler;
import org.opensearch.transport.client.node.NodeClient;

/** Refuses HTTP requests that lack the engine's login, and all requests on the port that nodes use among themselves. */
public final class LoginPlugin extends Plugin implements ActionPlugin, NetworkPlugin {
    private static final String BASIC = "Basic ";

    /** The node knows only a hash of the login, since any user can read its command line. */
    private final byte[] loginHash = HexFormat.of()
        .parseHex(Objects.requireNonNull(System.getProperty("ranktrial.login.sha256"), "no login was given"));

    @Override
    public UnaryOperator<RestHandler> getRestHandlerWrapper(ThreadContext context) {
        return handler -> new RestHandler.Wrapper(handler) {
            @Override
            public void handleRequest(RestRequest request, RestChannel channel, NodeClient client) throws Exception {
                if (isTheLogin(request.header("Authorization"))) {
                    super.handleRequest(request, channel, client);
                    return;
                }
                var advice = "Use the URL that 'ranktrial engine start' prints, with its login.";
                var refusal = new BytesRestResponse(channel, new OpenSearchSecurityException(advice, RestStatus.UNAUTHORIZED));
                refusal.addHeader("WWW-Authenticate", "Basic realm=\"ranktrial\"");
                channel.sendResponse(refusal);
            }
        };
    }

    private boolean isTheLogin(String header) throws Exception {
        if (header == null || !header.regionMatches(true, 0, BASIC, 0, BASIC.length())) {
            return false;
        }
        byte[] given = header.substring(BASIC.length()).strip().getBytes(StandardCharsets.UTF_8);
        return MessageDigest.isEqual(loginHash, MessageDigest.getInstance("SHA-256").digest(given));
    }

    @Override
    public List<TransportInterceptor> getTransportInterceptors(NamedWriteableRegistry names, ThreadContext context) {
        return List.of(new TransportInterceptor() {
            @Override
            public <T extends TransportRequest> TransportRequestHandler<T> interceptHandler(
                String action, String executor, boolean forceExecution, TransportRequestHandler<T> handler
            ) {
                return (request, channel, task) -> {
                    // A single node sends requests only to itself, and those never touch the network.
                    if (!"direct".equals(channel.getChannelType())) {
                        throw new OpenSearchSecurityException("This node works alone.", RestStatus.FORBIDDEN);
                    }
                    handler.messageReceived(request, channel, task);
                };
            }
        });
    }
}
