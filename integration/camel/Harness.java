import com.fasterxml.jackson.databind.ObjectMapper;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.io.OutputStream;
import java.lang.reflect.Field;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.camel.CamelContext;
import org.apache.camel.ProducerTemplate;
import org.apache.camel.Service;
import org.apache.camel.builder.RouteBuilder;
import org.apache.camel.impl.DefaultCamelContext;
import org.apache.camel.processor.idempotent.kafka.KafkaIdempotentRepository;

/**
 * Serves Camel's repository to the Go package beside this file: one JSON request for each call. It prints
 * its port, and ends when its standard input does, so it never outlives its parent.
 */
public final class Harness {
    /** Each command reads the fields that it needs. */
    public record Request(int repository, List<Integer> replicas, int peer, String id, String brokers, String topic,
            int capacity, Map<String, String> producer, int threads, long first, long nanos, boolean eager, boolean hang) {}

    public record Opened(int repository, long nanos) {}

    public record Stats(long cacheSize, long cacheCounter) {}

    public record Timing(long nanos, List<Long> latencies) {}

    private static final long PATIENCE_NANOS = TimeUnit.MINUTES.toNanos(1);

    private final ObjectMapper json = new ObjectMapper();
    private final ExecutorService threads = Executors.newCachedThreadPool();
    private final CamelContext camel = new DefaultCamelContext();
    private final Map<Integer, KafkaIdempotentRepository> repositories = new ConcurrentHashMap<>();
    private final AtomicInteger lastHandle = new AtomicInteger();
    private final ProducerTemplate sender;

    private Harness() {
        camel.start();
        sender = camel.createProducerTemplate();
    }

    public static void main(String[] args) throws IOException {
        Harness harness = new Harness();
        HttpServer server = HttpServer.create(new InetSocketAddress(InetAddress.getByName("127.0.0.1"), 0), 256);
        server.createContext("/", harness::serve);
        server.setExecutor(harness.threads);
        server.start();
        System.out.println(server.getAddress().getPort());
        System.in.transferTo(OutputStream.nullOutputStream());
        Runtime.getRuntime().halt(0);
    }

    private void serve(HttpExchange exchange) throws IOException {
        int status = 200;
        byte[] body;
        try {
            Request request = json.readValue(exchange.getRequestBody(), Request.class);
            body = json.writeValueAsBytes(run(exchange.getRequestURI().getPath(), request));
        } catch (Exception e) {
            status = 500;
            body = e.toString().getBytes(StandardCharsets.UTF_8);
        }
        try (exchange) {
            exchange.sendResponseHeaders(status, body.length);
            exchange.getResponseBody().write(body);
        }
    }

    private Object run(String command, Request request) throws Exception {
        KafkaIdempotentRepository repository = repositories.get(request.repository());
        return switch (command) {
            case "/open" -> open(request);
            case "/add" -> repository.add(request.id());
            case "/contains" -> repository.contains(request.id());
            case "/remove" -> repository.remove(request.id());
            case "/clear" -> {
                repository.clear();
                yield true;
            }
            case "/stats" -> new Stats(repository.getCacheSize(), repository.getCacheCounter());
            case "/close" -> close(repositories.remove(request.repository()));
            case "/route" -> addRoute(repository, request);
            case "/deliver" -> deliver(request);
            case "/time-adds" -> timeAdds(request);
            default -> throw new IllegalArgumentException("no command " + command);
        };
    }

    private Opened open(Request request) {
        KafkaIdempotentRepository repository = new KafkaIdempotentRepository(request.topic(), request.brokers());
        if (request.capacity() > 0) {
            repository.setMaxCacheSize(request.capacity());
        }
        if (request.producer() != null) {
            Properties producer = new Properties();
            producer.put("bootstrap.servers", request.brokers());
            producer.putAll(request.producer());
            repository.setProducerConfig(producer);
        }
        repository.setCamelContext(camel);
        long began = System.nanoTime();
        repository.start();
        long nanos = System.nanoTime() - began;
        int handle = lastHandle.incrementAndGet();
        repositories.put(handle, repository);
        return new Opened(handle, nanos);
    }

    /**
     * Camel's stop closes the consumer while the poller may still be inside it, and then throws and leaks both
     * clients. So the poller is ended first.
     */
    private static boolean close(KafkaIdempotentRepository repository) throws Exception {
        field(repository, "poller", Service.class).stop();
        ExecutorService polling = field(repository, "executorService", ExecutorService.class);
        polling.shutdown();
        polling.awaitTermination(PATIENCE_NANOS, TimeUnit.NANOSECONDS);
        repository.stop();
        return true;
    }

    private static <T> T field(Object owner, String name, Class<T> type) throws ReflectiveOperationException {
        Field field = owner.getClass().getDeclaredField(name);
        field.setAccessible(true);
        return type.cast(field.get(owner));
    }

    /** Puts the repository behind Camel's idempotent consumer. A message's body is its work. */
    private boolean addRoute(KafkaIdempotentRepository repository, Request request) throws Exception {
        RouteBuilder.addRoutes(camel, routes -> routes.from("direct:" + request.repository())
                .idempotentConsumer(routes.header("id"), repository).eager(request.eager())
                .process(exchange -> exchange.getMessage().getBody(Callable.class).call()));
        return true;
    }

    /** Says whether the work began. It answers once the message is through, or as soon as its work hangs. */
    private boolean deliver(Request request) throws Exception {
        CompletableFuture<Boolean> began = new CompletableFuture<>();
        Callable<Void> work = () -> {
            began.complete(true);
            new CountDownLatch(request.hang() ? 1 : 0).await();
            return null;
        };
        CompletableFuture<Void> through = CompletableFuture.runAsync(
                () -> sender.sendBodyAndHeader("direct:" + request.repository(), work, "id", request.id()), threads);
        (request.hang() ? CompletableFuture.anyOf(began, through) : through).get();
        return began.isDone();
    }

    /** Adds new IDs from several threads until the time is up. With a peer, an add lasts until the peer has it. */
    private Timing timeAdds(Request request) throws Exception {
        List<KafkaIdempotentRepository> replicas = request.replicas().stream().map(repositories::get).toList();
        KafkaIdempotentRepository peer = repositories.get(request.peer());
        long applied = replicas.get(0).getCacheCounter();
        AtomicInteger dealt = new AtomicInteger();
        AtomicLong next = new AtomicLong(request.first());
        long began = System.nanoTime();
        Callable<List<Long>> caller = () -> {
            KafkaIdempotentRepository repository = replicas.get(dealt.getAndIncrement() % replicas.size());
            List<Long> latencies = new ArrayList<>();
            do {
                String id = id(next.getAndIncrement());
                long called = System.nanoTime();
                if (!repository.add(id)) {
                    throw new IllegalStateException("the new ID " + id + " was taken for a duplicate");
                }
                if (peer != null) {
                    spinUntil(() -> peer.contains(id));
                }
                latencies.add(System.nanoTime() - called);
            } while (System.nanoTime() - began < request.nanos());
            return latencies;
        };
        List<Future<List<Long>>> callers = threads.invokeAll(Collections.nCopies(request.threads(), caller));
        long nanos = System.nanoTime() - began;

        List<Long> latencies = new ArrayList<>();
        for (Future<List<Long>> done : callers) {
            latencies.addAll(done.get());
        }
        // Reading its own records is left out of Camel's time, and must not fall into the next contender's.
        spinUntil(() -> replicas.stream().allMatch(replica -> replica.getCacheCounter() >= applied + latencies.size()));
        return new Timing(nanos, latencies);
    }

    private static void spinUntil(Callable<Boolean> condition) throws Exception {
        for (long began = System.nanoTime(); !condition.call(); Thread.yield()) {
            if (System.nanoTime() - began > PATIENCE_NANOS) {
                throw new TimeoutException("a record was not read within a minute");
            }
        }
    }

    /** The same sequence as AppendID in bench/load. */
    private static String id(long n) {
        return new UUID(scramble(2 * n + 1), scramble(2 * n + 2)).toString();
    }

    private static long scramble(long x) {
        x *= 0x9e3779b97f4a7c15L;
        x = (x ^ x >>> 30) * 0xbf58476d1ce4e5b9L;
        x = (x ^ x >>> 27) * 0x94d049bb133111ebL;
        return x ^ x >>> 31;
    }
}
