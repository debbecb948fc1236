# Eight workers that fuzz one kernel for twelve hours. This file has never been applied to a cluster.
#
# It needs the image of deploy/Dockerfile, a volume claim `kernel` that holds a kernel's build
# folder, and the storage's keys:
#
#   kubectl create secret generic trapline-storage --from-env-file keys.env
#
# where keys.env sets AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, and AWS_REGION or AWS_ENDPOINT_URL.
# The workers emulate, unless a device plugin gives them /dev/kvm.
apiVersion: batch/v1
kind: Job
metadata:
  name: trapline
spec:
  parallelism: 8
  completions: 8
  backoffLimit: 32
  template:
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
      containers:
        - name: worker
          image: trapline
          imagePullPolicy: IfNotPresent
          args:
            - kernel
            - fuzz
            - /work/campaign
            - --kernel=/kernel
            - --time=12h
            - --sync=s3://fuzzing/linux
          envFrom:
            - secretRef:
                name: trapline-storage
          # One guest fuzzes, and at times a second reproduces a finding. Each has 2 GiB.
          resources:
            requests: { cpu: "2", memory: 6Gi }
            limits: { memory: 6Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: kernel, mountPath: /kernel, readOnly: true }
            - { name: work, mountPath: /work }
      volumes:
        - name: kernel
          persistentVolumeClaim: { claimName: kernel, readOnly: true }
        # A pod that is replaced starts empty, and reads the fleet's corpus from the storage.
        - name: work
          emptyDir: {}
