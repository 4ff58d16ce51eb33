# Two name servers, three controllers, a broker group of two that fails over, and two
# proxies, which gRPC clients reach at proxy:8081. For another group, copy broker-a's
# three objects. kustomization.yaml names the image.
apiVersion: v1
kind: ConfigMap
metadata: {name: goddard}
data:
  namesrv.conf: |
    kvConfigPath=/home/rocketmq/store/kvConfig.json
    metricsExporterType=PROM
  controller.conf: |
    controllerDLegerGroup=goddard
    controllerDLegerPeers=controller0-controller-0.controller:9878;controller1-controller-1.controller:9878;controller2-controller-2.controller:9878
    controllerStorePath=/home/rocketmq/store
    metricsExporterType=PROM
  broker.conf: |
    namesrvAddr=namesrv-0.namesrv:9876;namesrv-1.namesrv:9876
    enableControllerMode=true
    controllerAddr=controller-0.controller:9878;controller-1.controller:9878;controller-2.controller:9878
    allAckInSyncStateSet=true
    flushDiskType=SYNC_FLUSH
    metricsExporterType=PROM
    metricsPromExporterHost=0.0.0.0
  rmq-proxy.json: |
    {
      "namesrvAddr": "namesrv-0.namesrv:9876;namesrv-1.namesrv:9876",
      "stateDir": "/home/rocketmq/store",
      "metricsExporterType": "PROM"
    }
---
apiVersion: v1
kind: Service
metadata: {name: namesrv}
spec:
  clusterIP: None
  publishNotReadyAddresses: true # members must find each other to become ready
  selector: {app: goddard-namesrv}
  ports: [{name: main, port: 9876}, {name: metrics, port: 5557}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: namesrv}
spec:
  serviceName: namesrv
  replicas: 2
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: goddard-namesrv}}
  template:
    metadata:
      labels: {app: goddard-namesrv}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "5557"}
    spec:
      securityContext: {runAsNonRoot: true, fsGroup: 3000, fsGroupChangePolicy: OnRootMismatch}
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: goddard-namesrv}}}
      containers:
        - name: nameserver
          image: goddard
          args: [nameserver]
          env:
            - {name: GODDARD_CONFIG, value: /etc/goddard/namesrv.conf}
          ports: [{name: main, containerPort: 9876}, {name: metrics, containerPort: 5557}]
          livenessProbe: {httpGet: {path: /healthz, port: 5557}}
          readinessProbe: {httpGet: {path: /readyz, port: 5557}, periodSeconds: 2}
          resources: {requests: {cpu: 50m, memory: 64Mi}, limits: {memory: 256Mi}}
          volumeMounts:
            - {name: conf, mountPath: /etc/goddard}
            - {name: store, mountPath: /home/rocketmq/store}
      volumes:
        - {name: conf, configMap: {name: goddard}}
  volumeClaimTemplates:
    - metadata: {name: store}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: namesrv}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: goddard-namesrv}}
---
apiVersion: v1
kind: Service
metadata: {name: controller}
spec:
  clusterIP: None
  publishNotReadyAddresses: true # members must find each other to become ready
  selector: {app: goddard-controller}
  ports: [{name: main, port: 9878}, {name: metrics, port: 5557}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: controller}
spec:
  serviceName: controller
  replicas: 3
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: goddard-controller}}
  template:
    metadata:
      labels: {app: goddard-controller}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "5557"}
    spec:
      securityContext: {runAsNonRoot: true, fsGroup: 3000, fsGroupChangePolicy: OnRootMismatch}
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: goddard-controller}}}
      containers:
        - name: controller
          image: goddard
          args: [controller]
          env:
            - {name: GODDARD_CONFIG, value: /etc/goddard/controller.conf}
            - {name: MY_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          ports: [{name: main, containerPort: 9878}, {name: metrics, containerPort: 5557}]
          livenessProbe: {httpGet: {path: /healthz, port: 5557}}
          readinessProbe: {httpGet: {path: /readyz, port: 5557}, periodSeconds: 2}
          resources: {requests: {cpu: 50m, memory: 64Mi}, limits: {memory: 256Mi}}
          volumeMounts:
            - {name: conf, mountPath: /etc/goddard}
            - {name: store, mountPath: /home/rocketmq/store}
      volumes:
        - {name: conf, configMap: {name: goddard}}
  volumeClaimTemplates:
    - metadata: {name: store}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: controller}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: goddard-controller}}
---
apiVersion: v1
kind: Service
metadata: {name: broker-a}
spec:
  clusterIP: None
  publishNotReadyAddresses: true # members must find each other to become ready
  selector: {app: goddard-broker-a}
  ports: [{name: main, port: 10911}, {name: vip, port: 10909}, {name: ha, port: 10912}, {name: metrics, port: 5557}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: broker-a}
spec:
  serviceName: broker-a
  replicas: 2
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: goddard-broker-a}}
  template:
    metadata:
      labels: {app: goddard-broker-a}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "5557"}
    spec:
      terminationGracePeriodSeconds: 60 # a master hands over, and forwards sends for up to 35 s
      securityContext: {runAsNonRoot: true, fsGroup: 3000, fsGroupChangePolicy: OnRootMismatch}
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: goddard-broker-a}}}
      containers:
        - name: broker
          image: goddard
          args: [broker]
          env:
            - {name: GODDARD_CONFIG, value: /etc/goddard/broker.conf}
            - {name: BROKER_NAME, value: broker-a}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          ports: [{name: main, containerPort: 10911}, {name: vip, containerPort: 10909}, {name: ha, containerPort: 10912}, {name: metrics, containerPort: 5557}]
          livenessProbe: {httpGet: {path: /healthz, port: 5557}}
          readinessProbe: {httpGet: {path: /readyz, port: 5557}, periodSeconds: 2}
          resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 4Gi}} # most is for the page cache
          volumeMounts:
            - {name: conf, mountPath: /etc/goddard}
            - {name: store, mountPath: /home/rocketmq/store}
      volumes:
        - {name: conf, configMap: {name: goddard}}
  volumeClaimTemplates:
    - metadata: {name: store}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 50Gi}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: broker-a}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: goddard-broker-a}}
---
apiVersion: v1
kind: Service
metadata: {name: proxy}
spec:
  selector: {app: goddard-proxy}
  ports: [{name: grpc, port: 8081}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: proxy}
spec:
  replicas: 2
  selector: {matchLabels: {app: goddard-proxy}}
  template:
    metadata:
      labels: {app: goddard-proxy}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "5557"}
    spec:
      securityContext: {runAsNonRoot: true, fsGroup: 3000}
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: goddard-proxy}}}
      containers:
        - name: proxy
          image: goddard
          args: [proxy]
          env:
            - {name: GODDARD_CONFIG, value: /etc/goddard/rmq-proxy.json}
          ports: [{name: grpc, containerPort: 8081}, {name: remoting, containerPort: 8080}, {name: metrics, containerPort: 5557}]
          livenessProbe: {httpGet: {path: /healthz, port: 5557}}
          readinessProbe: {httpGet: {path: /readyz, port: 5557}, periodSeconds: 2}
          resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 1Gi}}
          volumeMounts:
            - {name: conf, mountPath: /etc/goddard}
            - {name: store, mountPath: /home/rocketmq/store}
      volumes:
        - {name: conf, configMap: {name: goddard}}
        - {name: store, emptyDir: {}} # the handles that it renews, for a restart of the container
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: proxy}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: goddard-proxy}}
