apiVersion: v2
name: splitway
description: An ingress controller that moves percentages of traffic
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [ingress, proxy, canary, traffic-splitting]
