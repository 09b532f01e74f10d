# Three Weir nodes on a NATS cluster that you already run. docs/cluster.md has the Secret that this needs.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir
spec:
  replicas: 3
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: { app: weir }
  template:
    metadata:
      labels: { app: weir }
    spec:
      automountServiceAccountToken: false
      # They would add WEIR_ variables, which is where Weir looks for its settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: weir }
      containers:
        - name: weir
          # Build it from the Dockerfile, push it to your registry, and put its name here.
          image: registry.invalid/weir:0.1.0
          ports:
            - { name: grpc, containerPort: 50051 }
            - { name: metrics, containerPort: 9464 }
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
            - name: WEIR_NATS
              valueFrom:
                secretKeyRef: { name: weir, key: nats-url }
            # Brackets suit an IPv4 address too, and [::] takes connections of both kinds.
            - { name: WEIR_ADVERTISE, value: "[$(POD_IP)]:50051" }
            - { name: WEIR_LISTEN, value: "[::]:50051" }
            - { name: WEIR_METRICS_LISTEN, value: "[::]:9464" }
            - { name: WEIR_TOKEN_FILE, value: /etc/weir/callers.txt }
            - { name: WEIR_ADMIN_TOKEN_FILE, value: /etc/weir/admins.txt }
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 1Gi }
          startupProbe:
            httpGet: { path: /livez, port: metrics }
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: { path: /livez, port: metrics }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 2
          lifecycle:
            # Time for the Service to stop sending new connections here.
            preStop:
              exec: { command: [sleep, "5"] }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: secrets, mountPath: /etc/weir, readOnly: true }
      volumes:
        - name: secrets
          secret: { secretName: weir }
---
apiVersion: v1
kind: Service
metadata:
  name: weir
spec:
  selector: { app: weir }
  ports:
    - { name: grpc, port: 50051, targetPort: grpc, appProtocol: grpc }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: weir
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: weir }
