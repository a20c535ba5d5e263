# PIPELINE DEFINITION
# Name: shardline
# Description: From labelled images to a published TensorFlow model.
# Inputs:
#    data: str
#    name: str [Default: '']
#    root: str
#    settings: str [Default: '{}']
components:
  comp-evaluator:
    executorLabel: exec-evaluator
    inputDefinitions:
      artifacts:
        examples:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
        model:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
        records:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        compiled:
          parameterType: STRING
        data:
          parameterType: STRING
        name:
          parameterType: STRING
        root:
          parameterType: STRING
        run_id:
          parameterType: STRING
        settings:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        evaluation:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        metrics:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: 0.0.1
        report:
          artifactType:
            schemaTitle: system.HTML
            schemaVersion: 0.0.1
  comp-example-gen:
    executorLabel: exec-example-gen
    inputDefinitions:
      parameters:
        compiled:
          parameterType: STRING
        data:
          parameterType: STRING
        name:
          parameterType: STRING
        root:
          parameterType: STRING
        run_id:
          parameterType: STRING
        settings:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        examples:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
  comp-pusher:
    executorLabel: exec-pusher
    inputDefinitions:
      artifacts:
        evaluation:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        compiled:
          parameterType: STRING
        data:
          parameterType: STRING
        name:
          parameterType: STRING
        root:
          parameterType: STRING
        run_id:
          parameterType: STRING
        settings:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        push:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
  comp-trainer:
    executorLabel: exec-trainer
    inputDefinitions:
      artifacts:
        records:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        compiled:
          parameterType: STRING
        data:
          parameterType: STRING
        name:
          parameterType: STRING
        root:
          parameterType: STRING
        run_id:
          parameterType: STRING
        settings:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        model:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
  comp-transform:
    executorLabel: exec-transform
    inputDefinitions:
      artifacts:
        examples:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        compiled:
          parameterType: STRING
        data:
          parameterType: STRING
        name:
          parameterType: STRING
        root:
          parameterType: STRING
        run_id:
          parameterType: STRING
        settings:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        records:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
deploymentSpec:
  executors:
    exec-evaluator:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - evaluator
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef evaluator(\n    data: str,\n    root: str,\n    name: str,\n\
          \    run_id: str,\n    settings: str,\n    compiled: str,\n    examples:\
          \ dsl.Input[dsl.Dataset],\n    records: dsl.Input[dsl.Dataset],\n    model:\
          \ dsl.Input[dsl.Model],\n    evaluation: dsl.Output[dsl.Artifact],\n   \
          \ metrics: dsl.Output[dsl.Metrics],\n    report: dsl.Output[dsl.HTML],\n\
          ) -> None:\n    from shardline.components.evaluator.executor import show_in_kfp\n\
          \    from shardline.components.task import execute_task\n\n    inputs =\
          \ {\"example_gen\": examples, \"transform\": records, \"trainer\": model}\n\
          \    manifest, request = execute_task(\"evaluator\", (data, root, name,\
          \ run_id, settings, compiled), inputs, evaluation)\n    show_in_kfp(manifest,\
          \ request.root, metrics, report)\n\n"
        image: shardline:0.1.0-cpu
        resources:
          cpuRequest: 4.0
          memoryLimit: 8.0
          memoryRequest: 8.0
          resourceCpuRequest: '4'
          resourceMemoryLimit: 8G
          resourceMemoryRequest: 8G
    exec-example-gen:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - example_gen
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef example_gen(\n    data: str,\n    root: str,\n    name: str,\n\
          \    run_id: str,\n    settings: str,\n    compiled: str,\n    examples:\
          \ dsl.Output[dsl.Dataset],\n) -> None:\n    from shardline.components.task\
          \ import execute_task\n\n    execute_task(\"example_gen\", (data, root,\
          \ name, run_id, settings, compiled), {}, examples)\n\n"
        image: shardline:0.1.0-cpu
        resources:
          cpuRequest: 4.0
          memoryLimit: 8.0
          memoryRequest: 8.0
          resourceCpuRequest: '4'
          resourceMemoryLimit: 8G
          resourceMemoryRequest: 8G
    exec-pusher:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - pusher
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef pusher(\n    data: str,\n    root: str,\n    name: str,\n   \
          \ run_id: str,\n    settings: str,\n    compiled: str,\n    evaluation:\
          \ dsl.Input[dsl.Artifact],\n    push: dsl.Output[dsl.Artifact],\n) -> None:\n\
          \    from shardline.components.task import execute_task\n\n    execute_task(\"\
          pusher\", (data, root, name, run_id, settings, compiled), {\"evaluator\"\
          : evaluation}, push)\n\n"
        image: shardline:0.1.0-cpu
        resources:
          cpuRequest: 0.5
          memoryLimit: 1.0
          memoryRequest: 1.0
          resourceCpuRequest: '0.5'
          resourceMemoryLimit: 1G
          resourceMemoryRequest: 1G
    exec-trainer:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - trainer
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef trainer(\n    data: str,\n    root: str,\n    name: str,\n  \
          \  run_id: str,\n    settings: str,\n    compiled: str,\n    records: dsl.Input[dsl.Dataset],\n\
          \    model: dsl.Output[dsl.Model],\n) -> None:\n    from shardline.components.task\
          \ import execute_task\n\n    execute_task(\"trainer\", (data, root, name,\
          \ run_id, settings, compiled), {\"transform\": records}, model)\n\n"
        image: shardline:0.1.0-cpu
        resources:
          cpuRequest: 6.0
          memoryLimit: 16.0
          memoryRequest: 16.0
          resourceCpuRequest: '6'
          resourceMemoryLimit: 16G
          resourceMemoryRequest: 16G
    exec-transform:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - transform
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef transform(\n    data: str,\n    root: str,\n    name: str,\n\
          \    run_id: str,\n    settings: str,\n    compiled: str,\n    examples:\
          \ dsl.Input[dsl.Dataset],\n    records: dsl.Output[dsl.Dataset],\n) -> None:\n\
          \    from shardline.components.task import execute_task\n\n    execute_task(\"\
          transform\", (data, root, name, run_id, settings, compiled), {\"example_gen\"\
          : examples}, records)\n\n"
        image: shardline:0.1.0-cpu
        resources:
          cpuRequest: 4.0
          memoryLimit: 8.0
          memoryRequest: 8.0
          resourceCpuRequest: '4'
          resourceMemoryLimit: 8G
          resourceMemoryRequest: 8G
pipelineInfo:
  description: From labelled images to a published TensorFlow model.
  name: shardline
root:
  dag:
    tasks:
      evaluator:
        cachingOptions: {}
        componentRef:
          name: comp-evaluator
        dependentTasks:
        - example-gen
        - trainer
        - transform
        inputs:
          artifacts:
            examples:
              taskOutputArtifact:
                outputArtifactKey: examples
                producerTask: example-gen
            model:
              taskOutputArtifact:
                outputArtifactKey: model
                producerTask: trainer
            records:
              taskOutputArtifact:
                outputArtifactKey: records
                producerTask: transform
          parameters:
            compiled:
              runtimeValue:
                constant: '{"cluster":{"volume":"shardline","volume_path":"/mnt/volume"}}'
            data:
              componentInputParameter: data
            name:
              componentInputParameter: name
            root:
              componentInputParameter: root
            run_id:
              runtimeValue:
                constant: '{{$.pipeline_job_uuid}}'
            settings:
              componentInputParameter: settings
        retryPolicy:
          backoffDuration: 30s
          backoffFactor: 1.0
          backoffMaxDuration: 64890s
          maxRetryCount: 2
          policy: POLICY_ALWAYS
        taskInfo:
          name: evaluator
      example-gen:
        cachingOptions: {}
        componentRef:
          name: comp-example-gen
        inputs:
          parameters:
            compiled:
              runtimeValue:
                constant: '{"cluster":{"volume":"shardline","volume_path":"/mnt/volume"}}'
            data:
              componentInputParameter: data
            name:
              componentInputParameter: name
            root:
              componentInputParameter: root
            run_id:
              runtimeValue:
                constant: '{{$.pipeline_job_uuid}}'
            settings:
              componentInputParameter: settings
        retryPolicy:
          backoffDuration: 30s
          backoffFactor: 1.0
          backoffMaxDuration: 64890s
          maxRetryCount: 2
          policy: POLICY_ALWAYS
        taskInfo:
          name: example-gen
      pusher:
        cachingOptions: {}
        componentRef:
          name: comp-pusher
        dependentTasks:
        - evaluator
        inputs:
          artifacts:
            evaluation:
              taskOutputArtifact:
                outputArtifactKey: evaluation
                producerTask: evaluator
          parameters:
            compiled:
              runtimeValue:
                constant: '{"cluster":{"volume":"shardline","volume_path":"/mnt/volume"}}'
            data:
              componentInputParameter: data
            name:
              componentInputParameter: name
            root:
              componentInputParameter: root
            run_id:
              runtimeValue:
                constant: '{{$.pipeline_job_uuid}}'
            settings:
              componentInputParameter: settings
        retryPolicy:
          backoffDuration: 30s
          backoffFactor: 1.0
          backoffMaxDuration: 5490s
          maxRetryCount: 2
          policy: POLICY_ALWAYS
        taskInfo:
          name: pusher
      trainer:
        cachingOptions: {}
        componentRef:
          name: comp-trainer
        dependentTasks:
        - transform
        inputs:
          artifacts:
            records:
              taskOutputArtifact:
                outputArtifactKey: records
                producerTask: transform
          parameters:
            compiled:
              runtimeValue:
                constant: '{"cluster":{"volume":"shardline","volume_path":"/mnt/volume"}}'
            data:
              componentInputParameter: data
            name:
              componentInputParameter: name
            root:
              componentInputParameter: root
            run_id:
              runtimeValue:
                constant: '{{$.pipeline_job_uuid}}'
            settings:
              componentInputParameter: settings
        retryPolicy:
          backoffDuration: 30s
          backoffFactor: 1.0
          backoffMaxDuration: 259290s
          maxRetryCount: 2
          policy: POLICY_ALWAYS
        taskInfo:
          name: trainer
      transform:
        cachingOptions: {}
        componentRef:
          name: comp-transform
        dependentTasks:
        - example-gen
        inputs:
          artifacts:
            examples:
              taskOutputArtifact:
                outputArtifactKey: examples
                producerTask: example-gen
          parameters:
            compiled:
              runtimeValue:
                constant: '{"cluster":{"volume":"shardline","volume_path":"/mnt/volume"}}'
            data:
              componentInputParameter: data
            name:
              componentInputParameter: name
            root:
              componentInputParameter: root
            run_id:
              runtimeValue:
                constant: '{{$.pipeline_job_uuid}}'
            settings:
              componentInputParameter: settings
        retryPolicy:
          backoffDuration: 30s
          backoffFactor: 1.0
          backoffMaxDuration: 64890s
          maxRetryCount: 2
          policy: POLICY_ALWAYS
        taskInfo:
          name: transform
  inputDefinitions:
    parameters:
      data:
        description: The labelled images, at gs:// or on the shared volume.
        parameterType: STRING
      name:
        defaultValue: ''
        description: The name to serve the model under. By default the data's folder
          name.
        isOptional: true
        parameterType: STRING
      root:
        description: Where artifacts and models are kept, at gs:// or on the shared
          volume.
        parameterType: STRING
      settings:
        defaultValue: '{}'
        description: Shardline's settings as YAML or JSON, in place of those given
          at compile time.
        isOptional: true
        parameterType: STRING
schemaVersion: 2.1.0
sdkVersion: kfp-2.16.1
---
platforms:
  kubernetes:
    deploymentSpec:
      executors:
        exec-evaluator:
          activeDeadlineSeconds: '21600'
          pvcMount:
          - constant: shardline
            mountPath: /mnt/volume
            pvcNameParameter:
              runtimeValue:
                constant: shardline
          securityContext:
            runAsGroup: '1000'
            runAsNonRoot: true
            runAsUser: '1000'
        exec-example-gen:
          activeDeadlineSeconds: '21600'
          pvcMount:
          - constant: shardline
            mountPath: /mnt/volume
            pvcNameParameter:
              runtimeValue:
                constant: shardline
          securityContext:
            runAsGroup: '1000'
            runAsNonRoot: true
            runAsUser: '1000'
        exec-pusher:
          activeDeadlineSeconds: '1800'
          pvcMount:
          - constant: shardline
            mountPath: /mnt/volume
            pvcNameParameter:
              runtimeValue:
                constant: shardline
          securityContext:
            runAsGroup: '1000'
            runAsNonRoot: true
            runAsUser: '1000'
        exec-trainer:
          activeDeadlineSeconds: '86400'
          pvcMount:
          - constant: shardline
            mountPath: /mnt/volume
            pvcNameParameter:
              runtimeValue:
                constant: shardline
          securityContext:
            runAsGroup: '1000'
            runAsNonRoot: true
            runAsUser: '1000'
        exec-transform:
          activeDeadlineSeconds: '21600'
          pvcMount:
          - constant: shardline
            mountPath: /mnt/volume
            pvcNameParameter:
              runtimeValue:
                constant: shardline
          securityContext:
            runAsGroup: '1000'
            runAsNonRoot: true
            runAsUser: '1000'
