storage: warehouse
start_date: 2026-01-01
mlflow: {tracking_uri: "sqlite:///mlflow.db"}

features:
  source: {format: images, path: photos}   # one row a file: `path`, which is the key, and `content`

layout: {scenario: none}   # photos are large, so Spark's own scan makes enough tasks

products:
  photos:
    ensemble:
      members:
        - model: "models:/resnet18@champion"
          # As these weights were evaluated. For most other ImageNet models: `image: imagenet`.
          image:
            resize: 235
            size: 224
            interpolation: bicubic
            mean: [0.485, 0.456, 0.406]
            std: [0.229, 0.224, 0.225]
    scoring: {batch_size: 32, loader_workers: 2, prefetch: 2}   # the defaults
