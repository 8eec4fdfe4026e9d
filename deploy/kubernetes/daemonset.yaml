apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: process-triage
  namespace: kube-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: process-triage
  template:
    metadata:
      labels:
        app.kubernetes.io/name: process-triage
    spec:
      hostPID: true
      hostNetwork: true # Unix sockets can be examined only from their own network namespace
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: pt
          image: process-triage:1.1.0 # build deploy/Dockerfile, push it, and name your copy here
          # This only reports. Add --apply to kill what two plans in a row mark as a clear leak.
          args: [watch, --interval, 5m, --min-age, 10m, --include-root, --metrics-file, /metrics/pt.prom]
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            appArmorProfile:
              type: Unconfined # the default profile forbids reading processes outside it
            capabilities:
              drop: [ALL]
              add: [SYS_PTRACE, DAC_OVERRIDE, KILL]
          resources:
            requests: { cpu: 10m, memory: 64Mi }
            limits: { memory: 512Mi }
          volumeMounts:
            - { name: state, mountPath: /var/lib/process_triage }
            - { name: metrics, mountPath: /metrics }
            - { name: config, mountPath: /etc/process_triage, readOnly: true }
      volumes:
        - name: state # on the node, so that a new pod does not get a new risk budget
          hostPath: { path: /var/lib/process_triage, type: DirectoryOrCreate }
        - name: metrics
          hostPath: { path: /var/lib/process_triage_metrics, type: DirectoryOrCreate }
        - name: config
          configMap: { name: process-triage, optional: true }
