# Three name servers with a controller in each, a broker group of two that fails over,
# a proxy and Prometheus. gRPC clients use 127.0.0.1:8081, and the others join the network
# "goddard"; docs/deploying.md has the rest.
x-server: &server
  image: ${GODDARD_IMAGE:?name the image that make image built}
  restart: unless-stopped
  stop_grace_period: 30s
  healthcheck:
    test: [CMD, bash, -c, 'exec 3<>/dev/tcp/127.0.0.1/5557 && printf "GET /readyz HTTP/1.0\r\n\r\n" >&3 && read -r _ code _ <&3 && [ "$$code" = 200 ]']
    interval: 5s

x-broker: &broker
  <<: *server
  command: sh mqbroker -c /etc/goddard/broker.conf
  stop_grace_period: 60s # a master hands over, and forwards sends for up to 35 s
  depends_on: [namesrv0, namesrv1, namesrv2]

services:
  namesrv0:
    <<: *server
    command: sh mqnamesrv -c /etc/goddard/namesrv0.conf
    volumes: ["./conf:/etc/goddard:ro", "namesrv0:/home/rocketmq/store"]
  namesrv1:
    <<: *server
    command: sh mqnamesrv -c /etc/goddard/namesrv1.conf
    volumes: ["./conf:/etc/goddard:ro", "namesrv1:/home/rocketmq/store"]
  namesrv2:
    <<: *server
    command: sh mqnamesrv -c /etc/goddard/namesrv2.conf
    volumes: ["./conf:/etc/goddard:ro", "namesrv2:/home/rocketmq/store"]
  broker0:
    <<: *broker
    volumes: ["./conf:/etc/goddard:ro", "broker0:/home/rocketmq/store"]
  broker1:
    <<: *broker
    volumes: ["./conf:/etc/goddard:ro", "broker1:/home/rocketmq/store"]
  proxy:
    <<: *server
    command: sh mqproxy -pc /etc/goddard/rmq-proxy.json
    depends_on: [namesrv0, namesrv1, namesrv2]
    ports: ["127.0.0.1:8081:8081"]
    volumes: ["./conf:/etc/goddard:ro", "proxy:/home/rocketmq/store"]
  prometheus:
    image: ${PROMETHEUS_IMAGE:-prom/prometheus}
    entrypoint: [prometheus, --config.file=/etc/goddard/prometheus.yml]
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./conf:/etc/goddard:ro", "../monitoring/alerts.yml:/etc/alerts.yml:ro"]

volumes: {namesrv0: {}, namesrv1: {}, namesrv2: {}, broker0: {}, broker1: {}, proxy: {}}

networks:
  default:
    name: goddard
