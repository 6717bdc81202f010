AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: lockpoint finds the crates.io index commit behind a Cargo.lock, and serves GitLab's packages to Cargo.

Metadata:
  AWS::CloudFormation::Interface:
    ParameterGroups:
      - Label: {default: The mirror}
        Parameters: [Mirror, MirrorSchedule, IndexUrl, ArchiveUrl, AdvisoriesUrl, GitTokenSecret, DownloadUrl, StorePrefix, BackfillConcurrency]
      - Label: {default: Access to the API}
        Parameters: [OpenRoutes, OidcIssuer, OidcSubjects, OidcAudience, PublicUrl, ThrottleRate, ThrottleBurst]
      - Label: {default: Uploads}
        Parameters: [UploadExpiryDays, FindingsEmail]
      - Label: {default: Source checks}
        Parameters: [CheckSources, SourceHosts, SourceTokenSecret]
      - Label: {default: The GitLab registry}
        Parameters: [GitLabUrl, GitLabCa, GroupProjects, CrateOwners, AnonymousIndexes, ListingTokenSecret, ShimHost, FormerUrls, MovedProjects, SubnetIds, SecurityGroupIds]
      - Label: {default: The GitLab cache}
        Parameters: [CacheReleasesOlderThan, CacheMaxTtl, WarmProjects, WarmTokenSecret, WarmTokenParameter, WarmSchedule]
      - Label: {default: Monitoring}
        Parameters: [AlarmEmail, LogRetentionDays]
  cfn-lint:
    config:
      ignore_checks: [W1033] # it splits the empty SecurityGroupIds, which HasVpc and VpcNeedsBoth rule out

Parameters:
  Mirror:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Whether to mirror crates.io and answer lockfiles. With false, only the GitLab registry is deployed.
  MirrorSchedule:
    Type: String
    Default: rate(5 minutes)
    Description: How often to fetch new commits. The alarms expect a run at least every 15 minutes.
  IndexUrl:
    Type: String
    Default: ""
    AllowedPattern: (https://[^@\s]+)?
    Description: The index's git repository. Empty means crates.io's, with its archive.
  ArchiveUrl:
    Type: String
    Default: ""
    AllowedPattern: (https://[^@\s]+)?
    Description: The git repository that holds the index's squashed history.
  AdvisoriesUrl:
    Type: String
    Default: ""
    AllowedPattern: (https://[^@\s]+|none)?
    Description: The advisories' git repository, or none. Empty means RustSec's, unless IndexUrl is set.
  GitTokenSecret:
    Type: String
    Default: ""
    AllowedPattern: "[A-Za-z0-9/_+=.@-]*"
    Description: The name of the Secrets Manager secret that holds a token for the index's host. Empty fetches anonymously.
  DownloadUrl:
    Type: String
    Default: https://static.crates.io/crates
    AllowedPattern: https://[^@\s]+
    Description: Where Cargo is sent for .crate files.
  StorePrefix:
    Type: String
    Default: store
    AllowedPattern: "[A-Za-z0-9_-]+"
    Description: The store's folder in its bucket. A new value starts a new store, and leaves the old one.
  BackfillConcurrency:
    Type: Number
    Default: 8
    MinValue: 1
    MaxValue: 200
    Description: How many units of a backfill run at once. Together they make at most 12 git requests a second.
  UploadExpiryDays:
    Type: Number
    Default: 14
    MinValue: 1
    Description: How long uploads and their results are kept. Watched lockfiles and their audits never expire.
  FindingsEmail:
    Type: String
    Default: ""
    Description: An address that gets a message when the findings of a watched lockfile change.
  CheckSources:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Whether to compare each crates.io release in a watched file with its repository.
  SourceHosts:
    Type: String
    Default: github.com,gitlab.com,codeberg.org,bitbucket.org,git.sr.ht
    AllowedPattern: "[a-z0-9.-]+(,[a-z0-9.-]+)*"
    MaxLength: 1000
    Description: The only hosts that those repositories are fetched from, separated by commas.
  SourceTokenSecret:
    Type: String
    Default: ""
    AllowedPattern: "[A-Za-z0-9/_+=.@-]*"
    Description: The name of the Secrets Manager secret with a github.com token for that. Give it no permissions.
  OpenRoutes:
    Type: String
    Default: ""
    AllowedPattern: ((v1|resolve|index)(,(v1|resolve|index))*)?
    Description: The groups of routes that need no token, out of v1,resolve,index.
  OidcIssuer:
    Type: String
    Default: ""
    AllowedPattern: (https://[^@\s]+)?
    Description: An issuer whose ID tokens /resolve also takes, such as https://accounts.google.com.
  OidcSubjects:
    Type: String
    Default: ""
    Description: The sub claims that may use /resolve, separated by commas.
  OidcAudience:
    Type: String
    Default: ""
    Description: The aud claim to require. Empty means the stack's URL.
  PublicUrl:
    Type: String
    Default: ""
    AllowedPattern: (https://[A-Za-z0-9.:/_-]*[A-Za-z0-9])?
    Description: The URL of a domain or proxy that you put in front of the API. It enters users' lockfiles.
  ThrottleRate:
    Type: Number
    Default: 2500
    MinValue: 1
    Description: Requests a second that each route takes. Older Cargo fails a build on the first request that is refused.
  ThrottleBurst:
    Type: Number
    Default: 1250
    MinValue: 1
    Description: Requests that each route takes at once. Cargo makes one for each crate.
  GitLabUrl:
    Type: String
    Default: ""
    AllowedPattern: (https?://[^@\s]+)?
    Description: Your GitLab. Empty means no GitLab registry.
  GitLabCa:
    Type: String
    Default: ""
    MaxLength: 4096
    Description: A private CA to trust for GitLab and the OIDC issuer, as PEM text. Spaces may stand for its line breaks.
  CacheReleasesOlderThan:
    Type: String
    Default: 7 days
    AllowedPattern: ([0-9]+ *[A-Za-z]+ *)*
    Description: The age from which a release's checksum is cached. Empty caches none.
  CacheMaxTtl:
    Type: String
    Default: 30 days
    AllowedPattern: ([0-9]+ *[A-Za-z]+ *)*
    Description: The longest that a checksum is cached.
  ShimHost:
    Type: String
    Default: ""
    Description: The host[:port] where gitlab-cargo-shim ran. Separate several by commas.
  FormerUrls:
    Type: String
    Default: ""
    Description: Earlier addresses of this registry that published releases still name. Separate several by commas.
  MovedProjects:
    Type: String
    Default: ""
    Description: Earlier paths and today's, such as acme/old=acme/new,groups/old=groups/new.
  GroupProjects:
    Type: String
    Default: ""
    Description: Who may supply a group's index, such as acme/core,acme/apps, or groups/acme for everyone in it.
  CrateOwners:
    Type: String
    Default: ""
    Description: Which project owns a crate's name, such as util=acme/core,acme-*=acme/libs.
  AnonymousIndexes:
    Type: String
    Default: ""
    Description: Public projects to serve without a token, such as acme/open,oss/*.
  ListingTokenSecret:
    Type: String
    Default: ""
    AllowedPattern: "[A-Za-z0-9/_+=.@-]*"
    Description: The name of the Secrets Manager secret with a GitLab token that lists packages for deploy tokens.
  WarmProjects:
    Type: String
    Default: ""
    Description: What to keep cached, such as acme/crates,groups/acme.
  WarmTokenSecret:
    Type: String
    Default: ""
    AllowedPattern: "[A-Za-z0-9/_+=.@-]*"
    Description: The name of the Secrets Manager secret that holds the warmer's GitLab token.
  WarmTokenParameter:
    Type: String
    Default: ""
    AllowedPattern: (/[A-Za-z0-9/_.-]+)?
    Description: Or the name of the SSM parameter that holds it, starting with a slash.
  WarmSchedule:
    Type: String
    Default: rate(1 hour)
    Description: How often to warm the cache.
  SubnetIds:
    Type: String
    Default: ""
    AllowedPattern: (subnet-[0-9a-f]+(,subnet-[0-9a-f]+)*)?
    Description: Subnets for the GitLab functions, separated by commas. Empty means no VPC.
  SecurityGroupIds:
    Type: String
    Default: ""
    AllowedPattern: (sg-[0-9a-f]+(,sg-[0-9a-f]+)*)?
    Description: Their security groups, separated by commas.
  AlarmEmail:
    Type: String
    Default: ""
    Description: An address to subscribe to the alarms.
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 180, 365, 731, 1827, 3653]
    Description: How long logs are kept.

Rules:
  SomethingToDeploy:
    RuleCondition: !Equals [!Ref Mirror, "false"]
    Assertions:
      - Assert: !Not [!Equals [!Ref GitLabUrl, ""]]
        AssertDescription: With Mirror=false, set GitLabUrl.
  SourcesNeedTheMirror:
    RuleCondition: !Equals [!Ref CheckSources, "true"]
    Assertions:
      - Assert: !Equals [!Ref Mirror, "true"]
        AssertDescription: With CheckSources=true, set Mirror=true.
  OidcNeedsSubjects:
    RuleCondition: !Not [!Equals [!Ref OidcIssuer, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref OidcSubjects, ""]]
        AssertDescription: With OidcIssuer, set OidcSubjects.
  WarmerNeedsOneToken:
    RuleCondition: !Not [!Equals [!Ref WarmProjects, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref GitLabUrl, ""]]
        AssertDescription: With WarmProjects, set GitLabUrl.
      - Assert: !Not [!And [!Equals [!Ref WarmTokenSecret, ""], !Equals [!Ref WarmTokenParameter, ""]]]
        AssertDescription: With WarmProjects, set WarmTokenSecret or WarmTokenParameter.
      - Assert: !Or [!Equals [!Ref WarmTokenSecret, ""], !Equals [!Ref WarmTokenParameter, ""]]
        AssertDescription: Set only one of WarmTokenSecret and WarmTokenParameter.
  VpcNeedsBoth:
    Assertions:
      - Assert: !Or
          - !And [!Equals [!Ref SubnetIds, ""], !Equals [!Ref SecurityGroupIds, ""]]
          - !Not [!Or [!Equals [!Ref SubnetIds, ""], !Equals [!Ref SecurityGroupIds, ""]]]
        AssertDescription: Set SubnetIds and SecurityGroupIds together.

Conditions:
  HasMirror: !Equals [!Ref Mirror, "true"]
  HasGitToken: !Not [!Equals [!Ref GitTokenSecret, ""]]
  HasSources: !And [!Condition HasMirror, !Equals [!Ref CheckSources, "true"]]
  HasSourceToken: !Not [!Equals [!Ref SourceTokenSecret, ""]]
  HasGitLab: !Not [!Equals [!Ref GitLabUrl, ""]]
  HasGitLabCa: !Not [!Equals [!Ref GitLabCa, ""]]
  HasWarmer: !And [!Condition HasGitLab, !Not [!Equals [!Ref WarmProjects, ""]]]
  HasListingToken: !Not [!Equals [!Ref ListingTokenSecret, ""]]
  HasWarmSecret: !Not [!Equals [!Ref WarmTokenSecret, ""]]
  HasVpc: !Not [!Equals [!Ref SubnetIds, ""]]
  HasPublicUrl: !Not [!Equals [!Ref PublicUrl, ""]]
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  HasFindingsEmail: !And [!Condition HasMirror, !Not [!Equals [!Ref FindingsEmail, ""]]]

Globals:
  Function:
    Runtime: python3.13
    Architectures: [x86_64]
    Handler: app.handler
    MemorySize: 1769 # one whole vCPU
    Timeout: 29 # API Gateway waits 30
    Layers: [!Ref Layer]
    LoggingConfig:
      LogGroup: !Ref Logs
    Environment:
      Variables:
        POWERTOOLS_SERVICE_NAME: !Ref AWS::StackName
        AWS_ENDPOINT_URL: "" # `sam local --env-vars` sets only what is declared

Resources:
  Layer:
    Type: AWS::Serverless::LayerVersion
    Metadata:
      BuildMethod: makefile
      BuildArchitecture: x86_64
    Properties:
      LayerName: !Ref AWS::StackName
      ContentUri: layers
      CompatibleRuntimes: [python3.13]
      CompatibleArchitectures: [x86_64]
      RetentionPolicy: Delete

  # The functions check tokens themselves: an authorizer may limit the path to less than a recipe's length.
  Api:
    Type: AWS::Serverless::HttpApi
    Properties:
      DefaultRouteSettings:
        ThrottlingRateLimit: !Ref ThrottleRate
        ThrottlingBurstLimit: !Ref ThrottleBurst

  # ---- The mirror

  StoreBucket:
    Type: AWS::S3::Bucket
    Condition: HasMirror
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration: [ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}]
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}

  StoreBucketPolicy:
    Type: AWS::S3::BucketPolicy
    Condition: HasMirror
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref StoreBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt StoreBucket.Arn, !Sub "${StoreBucket.Arn}/*"]
            Condition: {Bool: {aws:SecureTransport: "false"}}

  ReadStore:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasMirror
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:GetObject
            Resource: !Sub ${StoreBucket.Arn}/${StorePrefix}/*
          # Without this, S3 answers 403 for an absent key.
          - Effect: Allow
            Action: s3:ListBucket
            Resource: !GetAtt StoreBucket.Arn

  WriteStore:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasMirror
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:PutObject
            Resource: !Sub ${StoreBucket.Arn}/${StorePrefix}/*
          - Effect: Allow
            Action: s3:DeleteObject
            Resource: !Sub ${StoreBucket.Arn}/${StorePrefix}/work/*

  MirrorFunction:
    Type: AWS::Serverless::Function
    Condition: HasMirror
    Properties:
      FunctionName: !Sub ${AWS::StackName}-mirror
      CodeUri: functions/mirror
      Timeout: 900
      MemorySize: 3008
      EphemeralStorage: {Size: 10240}
      Environment:
        Variables:
          LOCKPOINT_STORE: !Sub s3://${StoreBucket}/${StorePrefix}
          LOCKPOINT_INDEX: !Ref IndexUrl
          LOCKPOINT_ARCHIVE: !Ref ArchiveUrl
          LOCKPOINT_ADVISORIES: !Ref AdvisoriesUrl
          LOCKPOINT_GIT_TOKEN_SECRET: !Ref GitTokenSecret
          LOCKPOINT_SOURCE_HOSTS: !If [HasSources, !Ref SourceHosts, ""]
          LOCKPOINT_BACKFILL_ARN: !Ref Backfill
          LOCKPOINT_WATCH_QUEUE: !Ref WatchQueue
      Policies:
        - !Ref ReadStore
        - !Ref WriteStore
        - Statement:
            - Effect: Allow
              Action: [states:ListExecutions, states:StartExecution]
              Resource: !Ref Backfill
            - Effect: Allow
              Action: sqs:SendMessage
              Resource: !GetAtt WatchQueue.Arn
        - !If
          - HasGitToken
          - Statement:
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${GitTokenSecret}-??????
          - !Ref AWS::NoValue
      # The next run is the retry.
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 300}
      Events:
        Schedule:
          Type: Schedule
          Properties: {Schedule: !Ref MirrorSchedule}

  BackfillFunction:
    Type: AWS::Serverless::Function
    Condition: HasMirror
    Properties:
      FunctionName: !Sub ${AWS::StackName}-backfill
      CodeUri: functions/backfill
      Timeout: 900
      MemorySize: 3008
      EphemeralStorage: {Size: 10240}
      Environment:
        Variables:
          LOCKPOINT_STORE: !Sub s3://${StoreBucket}/${StorePrefix}
          LOCKPOINT_INDEX: !Ref IndexUrl
          LOCKPOINT_ARCHIVE: !Ref ArchiveUrl
          LOCKPOINT_GIT_TOKEN_SECRET: !Ref GitTokenSecret
          LOCKPOINT_BACKFILL_CONCURRENCY: !Ref BackfillConcurrency
      Policies:
        - !Ref ReadStore
        - !Ref WriteStore
        - !If
          - HasGitToken
          - Statement:
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${GitTokenSecret}-??????
          - !Ref AWS::NoValue

  Backfill:
    Type: AWS::Serverless::StateMachine
    Condition: HasMirror
    Properties:
      Name: !Sub ${AWS::StackName}-backfill
      Policies:
        - Statement:
            - Effect: Allow
              Action: lambda:InvokeFunction
              Resource: !GetAtt BackfillFunction.Arn
            # A Distributed Map runs each unit as an execution of its own state machine.
            - Effect: Allow
              Action: states:StartExecution
              Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-backfill
            - Effect: Allow
              Action: [states:DescribeExecution, states:StopExecution, states:RedriveExecution]
              Resource:
                - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-backfill:*
                - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-backfill/*
      DefinitionSubstitutions:
        Function: !GetAtt BackfillFunction.Arn
        Concurrency: !Ref BackfillConcurrency
      DefinitionUri: statemachines/backfill.asl.yaml

  # ---- Answering over HTTP

  Token:
    Type: AWS::SecretsManager::Secret
    Condition: HasMirror
    Properties:
      Description: !Sub The token for the API of ${AWS::StackName}
      GenerateSecretString: {PasswordLength: 48, ExcludePunctuation: true}

  ReadToken:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasMirror
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: secretsmanager:GetSecretValue
            Resource: !Ref Token

  QueryFunction:
    Type: AWS::Serverless::Function
    Condition: HasMirror
    Properties:
      FunctionName: !Sub ${AWS::StackName}-query
      CodeUri: functions/query
      Environment:
        Variables:
          LOCKPOINT_STORE: !Sub s3://${StoreBucket}/${StorePrefix}
          LOCKPOINT_PUBLIC_URL: !Ref PublicUrl
          LOCKPOINT_TOKEN_SECRET: !Ref Token
          LOCKPOINT_OPEN_ROUTES: !Ref OpenRoutes
          LOCKPOINT_OIDC_ISSUER: !Ref OidcIssuer
          LOCKPOINT_OIDC_SUBJECTS: !Ref OidcSubjects
          LOCKPOINT_OIDC_AUDIENCE: !Ref OidcAudience
          LOCKPOINT_GITLAB_CA_PARAMETER: !If [HasGitLabCa, !Ref GitLabCaParameter, ""]
          LOCKPOINT_SOURCE_TABLE: !If [HasSources, !Ref SourceTable, ""]
          LOCKPOINT_SOURCE_HOSTS: !Ref SourceHosts
      Policies:
        - !Ref ReadStore
        - !Ref ReadToken
        - !If [HasGitLabCa, !Ref ReadGitLabCa, !Ref AWS::NoValue]
        - !If [HasSources, !Ref ReadVerdicts, !Ref AWS::NoValue]
      Events:
        Page: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: GET, Path: /}}
        PageScripts: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: GET, Path: "/page/{proxy+}"}}
        OpenApi: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: GET, Path: /openapi.json}}
        Find: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: POST, Path: /v1/find}}
        Status: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: GET, Path: /v1/status}}
        # Any other question, and HEAD. The two above have routes of their own, so each has its own throttle.
        Questions: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: ANY, Path: "/v1/{proxy+}"}}
        PageHead: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: HEAD, Path: /}}
        OpenApiHead: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: HEAD, Path: /openapi.json}}
        Resolve: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: POST, Path: /resolve}}

  IndexFunction:
    Type: AWS::Serverless::Function
    Condition: HasMirror
    Properties:
      FunctionName: !Sub ${AWS::StackName}-index
      CodeUri: functions/index
      Environment:
        Variables:
          LOCKPOINT_STORE: !Sub s3://${StoreBucket}/${StorePrefix}
          LOCKPOINT_PUBLIC_URL: !Ref PublicUrl
          LOCKPOINT_DOWNLOAD_URL: !Ref DownloadUrl
          LOCKPOINT_TOKEN_SECRET: !Ref Token
          LOCKPOINT_OPEN_ROUTES: !Ref OpenRoutes
      Policies: [!Ref ReadStore, !Ref ReadToken]
      Events:
        Index: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: GET, Path: "/index/{proxy+}"}}
        IndexHead: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: HEAD, Path: "/index/{proxy+}"}}

  # ---- Answering uploads

  UploadBucket:
    Type: AWS::S3::Bucket
    Condition: HasMirror
    DependsOn: WatchQueuePolicy # S3 checks at once that it may send to the queue
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration: [ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}]
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      LifecycleConfiguration:
        Rules:
          - {Status: Enabled, Prefix: uploads/, ExpirationInDays: !Ref UploadExpiryDays}
          - {Status: Enabled, Prefix: results/, ExpirationInDays: !Ref UploadExpiryDays}
          - {Status: Enabled, AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}}
      NotificationConfiguration:
        QueueConfigurations:
          - Event: s3:ObjectCreated:*
            Queue: !GetAtt WatchQueue.Arn
            Filter: {S3Key: {Rules: [{Name: prefix, Value: watched/}]}}
          - Event: s3:ObjectRemoved:*
            Queue: !GetAtt WatchQueue.Arn
            Filter: {S3Key: {Rules: [{Name: prefix, Value: watched/}]}}

  UploadBucketPolicy:
    Type: AWS::S3::BucketPolicy
    Condition: HasMirror
    Properties:
      Bucket: !Ref UploadBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt UploadBucket.Arn, !Sub "${UploadBucket.Arn}/*"]
            Condition: {Bool: {aws:SecureTransport: "false"}}

  UploadFunction:
    Type: AWS::Serverless::Function
    Condition: HasMirror
    Properties:
      FunctionName: !Sub ${AWS::StackName}-upload
      CodeUri: functions/upload
      Timeout: 120
      Environment:
        Variables:
          LOCKPOINT_STORE: !Sub s3://${StoreBucket}/${StorePrefix}
      Policies:
        - !Ref ReadStore
        - Statement:
            - Effect: Allow
              Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
              Resource: !GetAtt DeadLetters.Arn
      DeadLetterQueue: {Type: SQS, TargetArn: !GetAtt DeadLetters.Arn}
      Events:
        Upload:
          Type: S3
          Properties:
            Bucket: !Ref UploadBucket
            Events: s3:ObjectCreated:*
            Filter: {S3Key: {Rules: [{Name: prefix, Value: uploads/}]}}

  # Apart from the function, which the bucket depends on: among its own policies this would be a cycle.
  AnswerUploads:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasMirror
    Properties:
      Roles: [!Ref UploadFunctionRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:GetObject
            Resource: !Sub ${UploadBucket.Arn}/uploads/*
          - Effect: Allow
            Action: [s3:GetObject, s3:PutObject]
            Resource: !Sub ${UploadBucket.Arn}/results/*
          - Effect: Allow
            Action: s3:ListBucket
            Resource: !GetAtt UploadBucket.Arn

  DeadLetters:
    Type: AWS::SQS::Queue
    Condition: HasMirror
    Properties:
      QueueName: !Sub ${AWS::StackName}-dead-letters
      MessageRetentionPeriod: 1209600
      VisibilityTimeout: 720
      SqsManagedSseEnabled: true

  # An operator turns this on to replay the dead letters. One that fails again stays in the queue.
  Replay:
    Type: AWS::Lambda::EventSourceMapping
    Condition: HasMirror
    Properties:
      Enabled: false
      EventSourceArn: !GetAtt DeadLetters.Arn
      FunctionName: !Ref UploadFunction
      BatchSize: 1
      ScalingConfig: {MaximumConcurrency: 5}

  # ---- Watching lockfiles. docs/architecture.md shows how the parts work together.

  WatchQueue:
    Type: AWS::SQS::Queue
    Condition: HasMirror
    Properties:
      QueueName: !Sub ${AWS::StackName}-watch
      MessageRetentionPeriod: 345600 # less than the dead letters', whose age counts from here
      VisibilityTimeout: 720
      SqsManagedSseEnabled: true
      RedrivePolicy: {deadLetterTargetArn: !GetAtt WatchDeadLetters.Arn, maxReceiveCount: 5}

  # Naming the bucket here would be a cycle. The function ignores notifications about any other bucket.
  WatchQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Condition: HasMirror
    Properties:
      Queues: [!Ref WatchQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: s3.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt WatchQueue.Arn
            Condition: {StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}}

  WatchDeadLetters:
    Type: AWS::SQS::Queue
    Condition: HasMirror
    Properties:
      QueueName: !Sub ${AWS::StackName}-watch-dead-letters
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  # Which watched files lock each version.
  WatchTable:
    Type: AWS::DynamoDB::Table
    Condition: HasMirror
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: pk, AttributeType: S}, {AttributeName: sk, AttributeType: S}]
      KeySchema: [{AttributeName: pk, KeyType: HASH}, {AttributeName: sk, KeyType: RANGE}]
      TimeToLiveSpecification: {AttributeName: expires_at, Enabled: true} # only leases expire

  FindingsTopic:
    Type: AWS::SNS::Topic
    Condition: HasMirror

  FindingsSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasFindingsEmail
    Properties: {TopicArn: !Ref FindingsTopic, Protocol: email, Endpoint: !Ref FindingsEmail}

  WatchFunction:
    Type: AWS::Serverless::Function
    Condition: HasMirror
    Properties:
      FunctionName: !Sub ${AWS::StackName}-watch
      CodeUri: functions/watch
      Timeout: 120
      Role: !GetAtt WatchRole.Arn
      Environment:
        Variables:
          LOCKPOINT_STORE: !Sub s3://${StoreBucket}/${StorePrefix}
          LOCKPOINT_WATCH_BUCKET: !Ref UploadBucket
          LOCKPOINT_WATCH_QUEUE: !Ref WatchQueue
          LOCKPOINT_WATCH_TABLE: !Ref WatchTable
          LOCKPOINT_FINDINGS_TOPIC: !Ref FindingsTopic
          LOCKPOINT_SOURCE_TABLE: !If [HasSources, !Ref SourceTable, ""]
          LOCKPOINT_SOURCE_QUEUE: !If [HasSources, !Ref SourceQueue, ""]
          LOCKPOINT_SOURCE_HOSTS: !Ref SourceHosts
      Events:
        Notices:
          Type: SQS
          Properties:
            Queue: !GetAtt WatchQueue.Arn
            BatchSize: 1 # so that one failure repeats nothing else
            ScalingConfig: {MaximumConcurrency: 10}

  # Written out, since SAM's role for an SQS event may read every queue in the account.
  WatchRole:
    Type: AWS::IAM::Role
    Condition: HasMirror
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaBasicExecutionRole
        - !Ref ReadStore
        - !If [HasSources, !Ref ReadVerdicts, !Ref AWS::NoValue]
      Policies:
        - PolicyName: watch
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes, sqs:SendMessage]
                Resource: !GetAtt WatchQueue.Arn
              - Effect: Allow
                Action: [dynamodb:Query, dynamodb:BatchWriteItem, dynamodb:PutItem, dynamodb:DeleteItem]
                Resource: !GetAtt WatchTable.Arn
              - Effect: Allow
                Action: sns:Publish
                Resource: !Ref FindingsTopic
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub ${UploadBucket.Arn}/watched/*
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
                Resource: !Sub ${UploadBucket.Arn}/audits/*
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
                Resource: !Sub ${UploadBucket.Arn}/watch-state/*
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt UploadBucket.Arn
              - !If
                - HasSources
                - Effect: Allow
                  Action: sqs:SendMessage
                  Resource: !GetAtt SourceQueue.Arn
                - !Ref AWS::NoValue

  # ---- Comparing watched releases with their sources

  # FIFO, so that no two runs check one release at once.
  SourceQueue:
    Type: AWS::SQS::Queue
    Condition: HasSources
    Properties:
      QueueName: !Sub ${AWS::StackName}-source.fifo
      FifoQueue: true
      MessageRetentionPeriod: 345600
      VisibilityTimeout: 5400 # after a crash. A check that fails sets its own delay
      SqsManagedSseEnabled: true
      RedrivePolicy: {deadLetterTargetArn: !GetAtt SourceDeadLetters.Arn, maxReceiveCount: 8}

  SourceDeadLetters:
    Type: AWS::SQS::Queue
    Condition: HasSources
    Properties:
      QueueName: !Sub ${AWS::StackName}-source-dead-letters.fifo
      FifoQueue: true
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  SourceTable:
    Type: AWS::DynamoDB::Table
    Condition: HasSources
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: pk, AttributeType: S}]
      KeySchema: [{AttributeName: pk, KeyType: HASH}]

  ReadVerdicts:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasSources
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: dynamodb:BatchGetItem
            Resource: !GetAtt SourceTable.Arn

  SourceFunction:
    Type: AWS::Serverless::Function
    Condition: HasSources
    Properties:
      FunctionName: !Sub ${AWS::StackName}-source
      CodeUri: functions/source
      Timeout: 900
      MemorySize: 3008
      Role: !GetAtt SourceRole.Arn
      Environment:
        Variables:
          LOCKPOINT_SOURCE_TABLE: !Ref SourceTable
          LOCKPOINT_SOURCE_QUEUE: !Ref SourceQueue
          LOCKPOINT_SOURCE_HOSTS: !Ref SourceHosts
          LOCKPOINT_SOURCE_TOKEN_SECRET: !Ref SourceTokenSecret
          LOCKPOINT_WATCH_QUEUE: !Ref WatchQueue
          LOCKPOINT_DOWNLOAD_URL: !Ref DownloadUrl
          LOCKPOINT_GIT_RATE: "3" # so that the four runs together make at most 12 requests a second to a repository
          LOCKPOINT_GIT_PATIENCE: "10" # a longer wait is cheaper in the queue
      Events:
        Releases:
          Type: SQS
          Properties:
            Queue: !GetAtt SourceQueue.Arn
            BatchSize: 1
            ScalingConfig: {MaximumConcurrency: 4}

  # This function reads what strangers wrote, so it can reach neither the store nor the watched files.
  SourceRole:
    Type: AWS::IAM::Role
    Condition: HasSources
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaBasicExecutionRole
        - !Ref ReadVerdicts
      Policies:
        - PolicyName: source
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes, sqs:ChangeMessageVisibility]
                Resource: !GetAtt SourceQueue.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt WatchQueue.Arn
              - Effect: Allow
                Action: dynamodb:PutItem
                Resource: !GetAtt SourceTable.Arn
              - !If
                - HasSourceToken
                - Effect: Allow
                  Action: secretsmanager:GetSecretValue
                  Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${SourceTokenSecret}-??????
                - !Ref AWS::NoValue

  # ---- The GitLab registry

  # Among a function's variables, the CA would leave little of their 4 KB for the other settings.
  GitLabCaParameter:
    Type: AWS::SSM::Parameter
    Condition: HasGitLabCa
    Properties:
      Name: !Sub /lockpoint/${AWS::StackName}/gitlab-ca
      Type: String
      Value: !Ref GitLabCa

  ReadGitLabCa:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasGitLabCa
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ssm:GetParameter
            Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${GitLabCaParameter}

  CacheTable:
    Type: AWS::DynamoDB::Table
    Condition: HasGitLab
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: pk, AttributeType: S}]
      KeySchema: [{AttributeName: pk, KeyType: HASH}]
      TimeToLiveSpecification: {AttributeName: expires_at, Enabled: true}

  # Private crates too large for a Lambda reply pass through here.
  DownloadBucket:
    Type: AWS::S3::Bucket
    Condition: HasGitLab
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration: [ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}]
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      LifecycleConfiguration:
        Rules: [{Status: Enabled, ExpirationInDays: 1}]

  DownloadBucketPolicy:
    Type: AWS::S3::BucketPolicy
    Condition: HasGitLab
    Properties:
      Bucket: !Ref DownloadBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt DownloadBucket.Arn, !Sub "${DownloadBucket.Arn}/*"]
            Condition: {Bool: {aws:SecureTransport: "false"}}

  # The two roles are written out, since SAM's would carry EC2 permissions even without a VPC.
  RegistryRole:
    Type: AWS::IAM::Role
    Condition: HasGitLab
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns:
        - !Sub
          - arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambda${Kind}ExecutionRole
          - Kind: !If [HasVpc, VPCAccess, Basic]
        - !If [HasGitLabCa, !Ref ReadGitLabCa, !Ref AWS::NoValue]
      Policies:
        - PolicyName: registry
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:BatchGetItem, dynamodb:BatchWriteItem, dynamodb:PutItem]
                Resource: !GetAtt CacheTable.Arn
              - Effect: Allow
                Action: [s3:PutObject, s3:GetObject]
                Resource: !Sub ${DownloadBucket.Arn}/downloads/*
              - !If
                - HasListingToken
                - Effect: Allow
                  Action: secretsmanager:GetSecretValue
                  Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${ListingTokenSecret}-??????
                - !Ref AWS::NoValue

  RegistryFunction:
    Type: AWS::Serverless::Function
    Condition: HasGitLab
    Properties:
      FunctionName: !Sub ${AWS::StackName}-registry
      CodeUri: functions/registry
      Role: !GetAtt RegistryRole.Arn
      VpcConfig: !If
        - HasVpc
        - {SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]}
        - !Ref AWS::NoValue
      Environment:
        Variables:
          LOCKPOINT_PUBLIC_URL: !Ref PublicUrl
          LOCKPOINT_DOWNLOAD_BUCKET: !Ref DownloadBucket
          LOCKPOINT_SHIM_HOST: !Ref ShimHost
          LOCKPOINT_FORMER_URLS: !Ref FormerUrls
          LOCKPOINT_MOVED_PROJECTS: !Ref MovedProjects
          LOCKPOINT_GROUP_PROJECTS: !Ref GroupProjects
          LOCKPOINT_CRATE_OWNERS: !Ref CrateOwners
          LOCKPOINT_ANONYMOUS_INDEXES: !Ref AnonymousIndexes
          LOCKPOINT_GITLAB_LISTING_TOKEN_SECRET: !Ref ListingTokenSecret
          LOCKPOINT_GITLAB_URL: !Ref GitLabUrl
          LOCKPOINT_GITLAB_CA_PARAMETER: !If [HasGitLabCa, !Ref GitLabCaParameter, ""]
          LOCKPOINT_CACHE_TABLE: !Ref CacheTable
          LOCKPOINT_CACHE_RELEASES_OLDER_THAN: !Ref CacheReleasesOlderThan
          LOCKPOINT_CACHE_MAX_TTL: !Ref CacheMaxTtl
      Events:
        GitLab: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: ANY, Path: "/gitlab/{proxy+}"}}

  WarmRole:
    Type: AWS::IAM::Role
    Condition: HasWarmer
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns:
        - !Sub
          - arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambda${Kind}ExecutionRole
          - Kind: !If [HasVpc, VPCAccess, Basic]
        - !If [HasGitLabCa, !Ref ReadGitLabCa, !Ref AWS::NoValue]
      Policies:
        - PolicyName: warm
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:BatchGetItem, dynamodb:BatchWriteItem]
                Resource: !GetAtt CacheTable.Arn
              - !If
                - HasWarmSecret
                - Effect: Allow
                  Action: secretsmanager:GetSecretValue
                  Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${WarmTokenSecret}-??????
                - Effect: Allow
                  Action: ssm:GetParameter
                  Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${WarmTokenParameter}

  WarmFunction:
    Type: AWS::Serverless::Function
    Condition: HasWarmer
    Properties:
      FunctionName: !Sub ${AWS::StackName}-warm
      CodeUri: functions/warm
      Timeout: 900
      Role: !GetAtt WarmRole.Arn
      VpcConfig: !If
        - HasVpc
        - {SubnetIds: !Split [",", !Ref SubnetIds], SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]}
        - !Ref AWS::NoValue
      Environment:
        Variables:
          LOCKPOINT_WARM_PROJECTS: !Ref WarmProjects
          LOCKPOINT_GITLAB_TOKEN_SECRET: !Ref WarmTokenSecret
          LOCKPOINT_GITLAB_TOKEN_PARAMETER: !Ref WarmTokenParameter
          LOCKPOINT_GITLAB_URL: !Ref GitLabUrl
          LOCKPOINT_GITLAB_CA_PARAMETER: !If [HasGitLabCa, !Ref GitLabCaParameter, ""]
          LOCKPOINT_CACHE_TABLE: !Ref CacheTable
          LOCKPOINT_CACHE_RELEASES_OLDER_THAN: !Ref CacheReleasesOlderThan
          LOCKPOINT_CACHE_MAX_TTL: !Ref CacheMaxTtl
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 900}
      Events:
        Schedule:
          Type: Schedule
          Properties: {Schedule: !Ref WarmSchedule}

  # ---- Monitoring. docs/operations.md has a section for each alarm.

  Logs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  AlarmTopic:
    Type: AWS::SNS::Topic

  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlarmEmail
    Properties: {TopicArn: !Ref AlarmTopic, Protocol: email, Endpoint: !Ref AlarmEmail}

  MirrorStaleAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasMirror
    Properties:
      AlarmDescription: The newest mirrored commit is over an hour old, or the mirror reports nothing.
      Namespace: lockpoint
      MetricName: MirrorAgeSeconds
      Dimensions: [{Name: service, Value: !Ref AWS::StackName}]
      Statistic: Minimum
      Period: 900
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 3600
      TreatMissingData: breaching
      AlarmActions: [!Ref AlarmTopic]

  AdvisoriesAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasMirror
    Properties:
      AlarmDescription: The advisories have not been checked for three hours. After 24, audits fail.
      Namespace: lockpoint
      MetricName: AdvisoriesAgeSeconds
      Dimensions: [{Name: service, Value: !Ref AWS::StackName}]
      Statistic: Minimum
      Period: 3600
      EvaluationPeriods: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 3600
      TreatMissingData: breaching
      AlarmActions: [!Ref AlarmTopic]

  MirrorFailingAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasMirror
    Properties:
      AlarmDescription: Mirror runs have failed in two quarters of an hour in a row.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref MirrorFunction}]
      Statistic: Sum
      Period: 900
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  BackfillFailedAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasMirror
    Properties:
      AlarmDescription: A backfill gave up after its retries.
      Namespace: AWS/States
      MetricName: ExecutionsFailed
      Dimensions: [{Name: StateMachineArn, Value: !Ref Backfill}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  # The HTTP functions turn their failures into replies, which Lambda does not count as errors.
  ApiFailingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Over 5% of requests got a 5xx, in two of the last three five-minute periods.
      Namespace: AWS/ApiGateway
      MetricName: 5xx
      Dimensions: [{Name: ApiId, Value: !Ref Api}]
      Statistic: Average
      Period: 300
      EvaluationPeriods: 3
      DatapointsToAlarm: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0.05
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  UploadFailingAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasMirror
    Properties:
      AlarmDescription: Answering uploads, or replaying them, failed more than twice in five minutes.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref UploadFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 2
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasMirror
    Properties:
      AlarmDescription: Uploads are waiting to be replayed.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  WatchDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasMirror
    Properties:
      AlarmDescription: Watched lockfiles could not be audited, so messages about their findings are held back.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt WatchDeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  SourceDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasSources
    Properties:
      AlarmDescription: Some watched releases could not be compared with their sources.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt SourceDeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  WarmFailingAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasWarmer
    Properties:
      AlarmDescription: Warming the GitLab cache failed for some project, or ran out of time.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref WarmFunction}]
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  # Names stand in for references, so that the graphs of a part that is not deployed are merely empty.
  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Age of the newest mirrored commit", "region": "${AWS::Region}", "stat": "Maximum", "metrics": [
              ["lockpoint", "MirrorAgeSeconds", "service", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Mirrored", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
              ["lockpoint", "CommitsMirrored", "service", "${AWS::StackName}"],
              ["lockpoint", "MalformedLines", "service", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Dead letters", "region": "${AWS::Region}", "stat": "Maximum", "metrics": [
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${AWS::StackName}-dead-letters"],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${AWS::StackName}-watch-dead-letters"],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${AWS::StackName}-source-dead-letters.fifo"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Requests", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
              ["AWS/ApiGateway", "Count", "ApiId", "${Api}"],
              ["AWS/ApiGateway", "4xx", "ApiId", "${Api}"],
              ["AWS/ApiGateway", "5xx", "ApiId", "${Api}"],
              ["lockpoint", "ServerErrors", "service", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Latency", "region": "${AWS::Region}", "metrics": [
              ["AWS/ApiGateway", "Latency", "ApiId", "${Api}", {"stat": "p50"}],
              ["AWS/ApiGateway", "Latency", "ApiId", "${Api}", {"stat": "p99"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Function errors", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
              ["AWS/Lambda", "Errors", "FunctionName", "${AWS::StackName}-mirror"],
              ["AWS/Lambda", "Errors", "FunctionName", "${AWS::StackName}-backfill"],
              ["AWS/Lambda", "Errors", "FunctionName", "${AWS::StackName}-query"],
              ["AWS/Lambda", "Errors", "FunctionName", "${AWS::StackName}-index"],
              ["AWS/Lambda", "Errors", "FunctionName", "${AWS::StackName}-upload"],
              ["AWS/Lambda", "Errors", "FunctionName", "${AWS::StackName}-watch"],
              ["AWS/Lambda", "Errors", "FunctionName", "${AWS::StackName}-source"],
              ["AWS/Lambda", "Errors", "FunctionName", "${AWS::StackName}-registry"],
              ["AWS/Lambda", "Errors", "FunctionName", "${AWS::StackName}-warm"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {
            "title": "GitLab cache", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
              ["lockpoint", "CacheHits", "service", "${AWS::StackName}"],
              ["lockpoint", "CacheMisses", "service", "${AWS::StackName}"],
              ["lockpoint", "CacheErrors", "service", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {
            "title": "GitLab", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
              ["lockpoint", "GitLabCalls", "service", "${AWS::StackName}"],
              ["lockpoint", "GitLabRateLimits", "service", "${AWS::StackName}"],
              ["lockpoint", "ReleasesSkipped", "service", "${AWS::StackName}"]]}}
        ]}

Outputs:
  Url:
    Description: The API and its page. The value for --url.
    Value: !If [HasPublicUrl, !Ref PublicUrl, !GetAtt Api.ApiEndpoint]
  ApiId:
    Description: What to map a custom domain to.
    Value: !Ref Api
  TokenSecret:
    Condition: HasMirror
    Description: The secret that holds the API's token.
    Value: !Ref Token
  CargoConfig:
    Condition: HasMirror
    Description: For .cargo/config.toml. Replace AT by a recipe, commit or date, and set CARGO_REGISTRIES_LOCKPOINT_TOKEN.
    Value: !Sub
      - |
        [source.crates-io]
        replace-with = "lockpoint"
        [registries.lockpoint]
        index = "sparse+${Url}/index/AT/"
        credential-provider = "cargo:token"
      - Url: !If [HasPublicUrl, !Ref PublicUrl, !GetAtt Api.ApiEndpoint]
  GitLabCargoConfig:
    Condition: HasGitLab
    Description: For .cargo/config.toml. Replace PROJECT by a project's path, and run cargo login --registry gitlab.
    Value: !Sub
      - |
        [registries.gitlab]
        index = "sparse+${Url}/gitlab/PROJECT/-/index/"
        credential-provider = "cargo:token"
      - Url: !If [HasPublicUrl, !Ref PublicUrl, !GetAtt Api.ApiEndpoint]
  Store:
    Condition: HasMirror
    Description: The mirrored history. The value for --store.
    Value: !Sub s3://${StoreBucket}/${StorePrefix}
  UploadBucket:
    Condition: HasMirror
    Description: A lockfile put under uploads/ is answered under results/, and one under watched/ is audited under audits/.
    Value: !Ref UploadBucket
  FindingsTopic:
    Condition: HasMirror
    Description: Gets a message when the findings of a watched lockfile change.
    Value: !Ref FindingsTopic
  WatchQueue:
    Condition: HasMirror
    Description: The queue of changes for which watched lockfiles are still to be audited.
    Value: !Ref WatchQueue
  WatchDeadLetters:
    Condition: HasMirror
    Description: The ARN of the queue of those that failed five times.
    Value: !GetAtt WatchDeadLetters.Arn
  SourceQueue:
    Condition: HasSources
    Description: The queue of releases that are still to be compared with their sources.
    Value: !Ref SourceQueue
  SourceDeadLetters:
    Condition: HasSources
    Description: The ARN of the queue of those that failed eight times.
    Value: !GetAtt SourceDeadLetters.Arn
  Backfill:
    Condition: HasMirror
    Description: The state machine that mirrors older history.
    Value: !Ref Backfill
  DeadLetters:
    Condition: HasMirror
    Description: The queue of uploads that could not be answered.
    Value: !Ref DeadLetters
  Replay:
    Condition: HasMirror
    Description: The event source mapping that replays them while it is enabled.
    Value: !Ref Replay
  Logs:
    Description: The log group of every function.
    Value: !Ref Logs
  AlarmTopic:
    Description: Where the alarms go.
    Value: !Ref AlarmTopic
  Dashboard:
    Description: The CloudWatch dashboard.
    Value: !Sub https://${AWS::Region}.console.aws.amazon.com/cloudwatch/home?region=${AWS::Region}#dashboards/dashboard/${Dashboard}
