# Kafka and three replicas of a relay that copies "events" to "events-unique", each event ID exactly once.
#
#   docker compose up --build --wait
#
# Kafka is on 127.0.0.1:9092, and the replicas' health and metrics on 127.0.0.1:8081 to 8083.
#
# Or Kafka and the at-least-once relay, which copies "events" to "events-thin", and serves on 127.0.0.1:8084:
#
#   docker compose up --build --wait relay-at-least-once
#
# One broker without TLS is for trying seenlog out, not for production.
name: seenlog

x-kafka: &kafka
  image: ${KAFKA_IMAGE:-apache/kafka:4.4.0}
  entrypoint: [bash, -ec]

x-relay: &relay
  image: seenlog:local
  pull_policy: never
  command:
    - relay
    - --brokers=kafka:19092
    - --topic=events-ids
    - --from=events
    - --to=events-unique
    - --group=relay
    - --listen=:8080
  depends_on:
    topics:
      condition: service_completed_successfully
  healthcheck:
    # The image has no curl, so bash speaks HTTP.
    test:
      - CMD
      - bash
      - -ec
      - exec 3<>/dev/tcp/127.0.0.1/8080; printf 'GET /readyz HTTP/1.0\r\n\r\n' >&3; read -r _ status _ <&3; [ "$$status" = 200 ]
    interval: 2s
    timeout: 5s
    retries: 5
    start_period: 1m
  restart: on-failure
  read_only: true
  cap_drop: [ALL]

services:
  kafka:
    <<: *kafka
    command:
      - |
        java -cp '/opt/kafka/libs/*' kafka.tools.StorageTool format --ignore-formatted \
          --cluster-id c2VlbmxvZy1jb21wb3NlIQ --config /etc/kafka.properties
        exec java -Xmx512m -cp '/opt/kafka/libs/*' kafka.Kafka /etc/kafka.properties
    configs:
      - source: kafka
        target: /etc/kafka.properties
    volumes: [kafka-data:/var/lib/kafka/data]
    ports: ["127.0.0.1:9092:9092"]
    healthcheck:
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/19092"]
      interval: 2s
      timeout: 5s
      retries: 5
      start_period: 2m

  topics:
    <<: *kafka
    command:
      - |
        for topic in events events-unique; do
          java -cp '/opt/kafka/libs/*' org.apache.kafka.tools.TopicCommand --bootstrap-server kafka:19092 \
            --create --if-not-exists --topic "$$topic" --partitions 6
        done
    depends_on:
      kafka:
        condition: service_healthy

  relay-1:
    <<: *relay
    build: &build
      context: .
      args: [GO_IMAGE, BASE_IMAGE]
    volumes: [relay-1:/var/lib/seenlog]
    ports: ["127.0.0.1:8081:8080"]

  relay-2:
    <<: *relay
    volumes: [relay-2:/var/lib/seenlog]
    ports: ["127.0.0.1:8082:8080"]

  relay-3:
    <<: *relay
    volumes: [relay-3:/var/lib/seenlog]
    ports: ["127.0.0.1:8083:8080"]

  relay-at-least-once:
    <<: *relay
    profiles: [at-least-once]
    image: seenlog:at-least-once # two services cannot build one tag at once
    build: *build
    command:
      - relay
      - --at-least-once
      - --brokers=kafka:19092
      - --topic=events-seen
      - --from=events
      - --to=events-thin
      - --group=relay-at-least-once
      - --listen=:8080
    volumes: [relay-at-least-once:/var/lib/seenlog]
    ports: ["127.0.0.1:8084:8080"]

configs:
  kafka:
    content: |
      process.roles=broker,controller
      node.id=0
      log.dirs=/var/lib/kafka/data
      controller.quorum.voters=0@127.0.0.1:9093
      listeners=HOST://:9092,NETWORK://:19092,CONTROLLER://127.0.0.1:9093
      advertised.listeners=HOST://127.0.0.1:9092,NETWORK://kafka:19092
      listener.security.protocol.map=HOST:PLAINTEXT,NETWORK:PLAINTEXT,CONTROLLER:PLAINTEXT
      controller.listener.names=CONTROLLER
      inter.broker.listener.name=NETWORK
      offsets.topic.replication.factor=1
      transaction.state.log.replication.factor=1
      transaction.state.log.min.isr=1

volumes:
  kafka-data:
  relay-1:
  relay-2:
  relay-3:
  relay-at-least-once:
